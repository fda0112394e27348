"""The requests and responses of each service, as the structs that both of its sides share."""
