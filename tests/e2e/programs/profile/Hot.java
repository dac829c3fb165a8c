import java.lang.management.ManagementFactory;

public class Hot {
    static long crunch(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++)
            sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    public static void main(String[] arguments) {
        var threads = ManagementFactory.getThreadMXBean();
        long total = 0, stop = threads.getCurrentThreadCpuTime() + 700_000_000L;
        while (threads.getCurrentThreadCpuTime() < stop)
            total += crunch(100000);
        System.out.println(total);
    }
}
