import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.rest.RESTServer;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;

/** ZooKeeper, a master, a region server and the REST server in one process, so one kill ends all. */
public class StandaloneHBase {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = HBaseConfiguration.create();
    MiniZooKeeperCluster zooKeeper = new MiniZooKeeperCluster(settings);
    zooKeeper.addClientPort(settings.getInt("hbase.zookeeper.property.clientPort", 0));
    zooKeeper.startup(new File(settings.get("hbase.tmp.dir"), "zookeeper"));

    LocalHBaseCluster cluster = new LocalHBaseCluster(settings, 1, 1);
    cluster.startup();
    while (cluster.getActiveMaster() == null || !cluster.getActiveMaster().isInitialized()) {
      Thread.sleep(100);
    }
    RESTServer.main(new String[] {"start"});
  }
}
