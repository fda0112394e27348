"""The services that every broker has, whatever modules it loads.

They are modules too, but the broker makes them itself, and gives each a part of its own insides.
"""
