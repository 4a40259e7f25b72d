import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.Objects;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;
import org.apache.stormcrawler.Metadata;
import org.apache.stormcrawler.bolt.FetcherBolt;
import org.apache.stormcrawler.bolt.JSoupParserBolt;
import org.apache.stormcrawler.indexing.AbstractIndexerBolt;
import org.apache.stormcrawler.persistence.Status;
import org.apache.stormcrawler.urlfrontier.Spout;
import org.apache.stormcrawler.urlfrontier.StatusUpdaterBolt;
import org.apache.stormcrawler.util.ConfUtils;

/** StormCrawler in local mode, until it is killed. Usage: Crawl FRONTIER OUT */
public class Crawl {
    public static void main(String[] arguments) throws Exception {
        Config config = new Config();
        for (String file : new String[] {"crawler-default.yaml", "settings.yaml"}) {
            config.putAll(ConfUtils.extractConfigElement(Utils.findAndReadConfigFile(file)));
        }
        config.put("urlfrontier.address", arguments[0]);

        // With one fetcher there is nothing to partition.
        TopologyBuilder topology = new TopologyBuilder();
        topology.setSpout("spout", new Spout());
        topology.setBolt("fetcher", new FetcherBolt()).localOrShuffleGrouping("spout");
        topology.setBolt("parser", new JSoupParserBolt(), Runtime.getRuntime().availableProcessors())
                .localOrShuffleGrouping("fetcher");
        topology.setBolt("writer", new JsonLines(arguments[1])).localOrShuffleGrouping("parser");
        topology.setBolt("status", new StatusUpdaterBolt())
                .localOrShuffleGrouping("fetcher", "status")
                .localOrShuffleGrouping("parser", "status")
                .localOrShuffleGrouping("writer", "status");

        new LocalCluster().submitTopology("crawl", config, topology.createTopology());
        Thread.currentThread().join();
    }

    /** StdOutIndexer would print only the length of a text. */
    static class JsonLines extends AbstractIndexerBolt {
        private static final ObjectMapper JSON = new ObjectMapper();
        private final String path;
        private transient OutputStream out;
        private transient OutputCollector collector;

        JsonLines(String path) {
            this.path = path;
        }

        @Override
        public void prepare(
                Map<String, Object> config, TopologyContext context, OutputCollector collector) {
            super.prepare(config, context, collector);
            this.collector = collector;
            try {
                out = new FileOutputStream(path, true);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        @Override
        public void execute(Tuple page) {
            String url = page.getStringByField("url");
            Metadata metadata = (Metadata) page.getValueByField("metadata");
            if (metadata.getFirstValue("parsed.by") != null) { // Else it is not HTML.
                String title = Objects.toString(metadata.getFirstValue("title"), "");
                write(Map.of("url", url, "title", title, "text", page.getStringByField("text")));
            }
            collector.emit("status", page, new Values(url, metadata, Status.FETCHED));
            collector.ack(page);
        }

        private void write(Map<String, String> row) {
            try {
                out.write(JSON.writeValueAsBytes(row));
                out.write('\n');
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
