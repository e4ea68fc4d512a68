import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileReader;
import java.util.HexFormat;
import java.util.Properties;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Arguments: a properties file, the topic, the agent's key, then a compression, a record key and a proposal each. */
public class Propose {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.load(new FileReader(arguments[0]));
        var mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(arguments[2].getBytes(UTF_8), "HmacSHA256"));
        for (int at = 3; at < arguments.length; at += 3) {
            settings.put("compression.type", arguments[at]);
            String key = arguments[at + 1], value = arguments[at + 2];
            var signature = HexFormat.of().formatHex(mac.doFinal(value.getBytes(UTF_8))).getBytes(UTF_8);
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                for (String recordKey : new String[] {key, null}) {
                    var record = new ProducerRecord<>(arguments[1], recordKey, value);
                    record.headers().add("signoff-signature", signature);
                    producer.send(record).get();
                }
            }
        }
    }
}
