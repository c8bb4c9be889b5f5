import io.openlineage.client.OpenLineage;
import io.openlineage.client.OpenLineage.RunEvent.EventType;
import io.openlineage.client.OpenLineageClient;
import io.openlineage.client.transports.KafkaConfig;
import io.openlineage.client.transports.KafkaTransport;
import java.net.URI;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.Properties;
import java.util.UUID;

/** Writes runs with no parent, a parent and a root, a JobEvent and a DatasetEvent. Takes brokers and topic. */
public class EmitToKafka {
  public static void main(String[] arguments) throws Exception {
    var properties = new Properties();
    properties.put("bootstrap.servers", arguments[0]);
    properties.put("key.serializer", "org.apache.kafka.common.serialization.StringSerializer");
    properties.put("value.serializer", "org.apache.kafka.common.serialization.StringSerializer");
    var config = new KafkaConfig(arguments[1], null, properties);
    var client = new OpenLineageClient(new KafkaTransport(config));

    var lineage = new OpenLineage(URI.create("https://example.com/press"));
    var job = lineage.newJobBuilder().namespace("orchard").name("press_梨").build();
    var parent = lineage.newParentRunFacetBuilder()
        .run(lineage.newParentRunFacetRunBuilder().runId(UUID.randomUUID()).build())
        .job(lineage.newParentRunFacetJobBuilder().namespace("airflow").name("cider.press").build());
    var root = lineage.newParentRunFacetRootBuilder()
        .run(lineage.newRootRunBuilder().runId(UUID.randomUUID()).build())
        .job(lineage.newRootJobBuilder().namespace("airflow").name("cider").build());
    var now = ZonedDateTime.now();
    for (var facet : Arrays.asList(null, parent.build(), parent.root(root.build()).build())) {
      var facets = lineage.newRunFacetsBuilder().parent(facet).build();
      var run = lineage.newRunBuilder().runId(UUID.randomUUID()).facets(facets).build();
      for (var type : Arrays.asList(EventType.START, EventType.COMPLETE)) {
        client.emit(lineage.newRunEventBuilder().eventType(type).eventTime(now).run(run).job(job).build());
      }
    }
    var juice = lineage.newStaticDatasetBuilder().namespace("file").name("/juice").build();
    client.emit(lineage.newJobEventBuilder().eventTime(now).job(job).build());
    client.emit(lineage.newDatasetEventBuilder().eventTime(now).dataset(juice).build());
    client.close();
  }
}
