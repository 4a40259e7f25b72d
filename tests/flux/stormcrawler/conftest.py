import pytest
import yaml

import flux


class Sketch:
    """A flux file in the working directory, with `sc.` for StormCrawler's package."""

    def __init__(self, path):
        self.path = path
        self.parts = {"config": {}, "components": [], "spouts": [], "bolts": [], "streams": []}

    def add(self, section, name, class_name, *args, calls=(), **more):
        class_name = class_name.replace("sc.", "org.apache.stormcrawler.")
        methods = [{"name": method, "args": given} for method, *given in calls]
        made = {"className": class_name, "constructorArgs": list(args), "configMethods": methods}
        self.parts[section].append({"id": name, **made, **more})

    def wire(self, source, target, stream="default"):
        grouping = {"type": "LOCAL_OR_SHUFFLE", "streamId": stream}
        self.parts["streams"].append({"from": source, "to": target, "grouping": grouping})

    def fetching(self, updater, **config):
        """All that follows a spout called `spout`."""
        self.parts["config"] |= {"http.filter.ipaddress.exclude": "", "fetcher.server.delay": 0}
        self.parts["config"] |= config
        self.add("bolts", "fetcher", "sc.bolt.FetcherBolt")
        self.add("bolts", "parse", "sc.bolt.JSoupParserBolt")
        self.add("bolts", "index", "sc.indexing.DummyIndexer")
        self.add("bolts", "status", updater)
        for source, target in ("spout", "fetcher"), ("fetcher", "parse"), ("parse", "index"):
            self.wire(source, target)
            self.wire(target, "status", "status")

    def save(self):
        self.path.write_text(yaml.safe_dump(self.parts))
        return self.path

    def errors(self):
        with pytest.raises(flux.FluxError) as caught:
            flux.validate(flux.read_flux(self.save()))
        return str(caught.value)


@pytest.fixture
def sketch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Sketch(tmp_path / "t.flux")
