"""A scheduler plugin that only says what it hears. Run it inside an instance."""

from fluxres.sched import Scheduler


class Watcher(Scheduler):
    def on_added(self, resources):
        self.say(f"found {resources}")

    def on_up(self, ranks):
        self.say(f"up {ranks}")

    def on_down(self, ranks, why):
        self.say(f"down {ranks} ({', '.join(why)})")

    def say(self, news):
        print(f"plugin: {news}; {self.resources.select(self.up).ncores} cores usable", flush=True)


if __name__ == "__main__":
    Watcher().run()
