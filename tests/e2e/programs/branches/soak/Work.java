// Threads, tiered compilation, safepoints, and null checks that are faults: Work.java SIZE
import java.util.TreeMap;
import java.util.stream.IntStream;

public class Work {
    static long digest(int seed) {
        TreeMap<Integer, String> words = new TreeMap<>();
        long total = 0;
        for (int i = 0; i < 20000; i++) {
            words.put(i * seed % 5003, i % 4000 == 0 ? null : Integer.toHexString(i));
            try {
                total = total * 31 + words.get(i * seed % 5003).hashCode();
            } catch (NullPointerException absent) {
                total++;
            }
        }
        return total;
    }

    public static void main(String[] arguments) {
        int rounds = 60 * Integer.parseInt(arguments[0]);
        System.out.println(IntStream.range(1, rounds).parallel().mapToLong(Work::digest).sum());
    }
}
