import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * Takes N and a file name. Writes two lines there: the sum of the squares of 1 to N, computed
 * through a shuffle, and the accounts that the tasks ran under.
 */
public final class SumOfSquares {
  private static final int PARTITIONS = 4;

  private SumOfSquares() {
  }

  public static void main(String[] args) throws IOException {
    List<Long> range =
        LongStream.rangeClosed(1, Long.parseLong(args[0])).boxed().collect(Collectors.toList());
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      JavaRDD<Long> numbers = spark.parallelize(range, PARTITIONS);
      long sum = numbers.mapToPair(n -> new Tuple2<>(n % PARTITIONS, n * n))
          .reduceByKey(Long::sum)
          .values()
          .reduce(Long::sum);
      List<String> accounts = numbers.map(n -> System.getProperty("user.name"))
          .distinct()
          .collect();
      Files.write(Path.of(args[1]), List.of(Long.toString(sum), String.join(",", accounts)));
    }
  }
}
