import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.tools.AclCommand;
import org.apache.kafka.tools.TopicCommand;

/** Runs a file of kafka-topics.sh and kafka-acls.sh calls, with tabs between words, in one JVM. */
public class KafkaTools {
    public static void main(String[] arguments) throws Exception {
        Exit.setExitProcedure((status, message) -> {
            if (status != 0) System.exit(status);
        });
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            String[] words = line.split("\t");
            String[] rest = Arrays.copyOfRange(words, 1, words.length);
            if (words[0].equals("kafka-acls.sh")) {
                AclCommand.main(rest);
            } else {
                TopicCommand.main(rest);
            }
        }
    }
}
