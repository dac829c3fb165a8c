package demo;

import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.management.ManagementFactory;
import java.util.function.IntUnaryOperator;

/** A hot method with one inlined into it, two callers, and a class that is unloaded. */
public class Agent {
    static int modulus = 1000003, sink;

    static int mix(int x) {
        return (x * 1103 + 12345) % modulus; // the hot line
    }

    static int hot(int count, long[][] unused, String alsoUnused) {
        int x = 1;
        for (int i = 0; i < count; i++)
            x = mix(x); // the call
        return x;
    }

    static int often() { return hot(3000, null, null) + 1; }

    static int seldom() { return hot(1000, null, null) + 1; }

    static void spend(long milliseconds, Runnable work) {
        var threads = ManagementFactory.getThreadMXBean();
        long stop = threads.getCurrentThreadCpuTime() + milliseconds * 1000000;
        while (threads.getCurrentThreadCpuTime() < stop)
            work.run();
    }

    static void runAndDropClass() throws Exception {
        byte[] bytes = Agent.class.getResourceAsStream("Brief.class").readAllBytes();
        var type = MethodHandles.lookup().defineHiddenClass(bytes, true).lookupClass();
        var brief = (IntUnaryOperator)type.getDeclaredConstructor().newInstance();
        spend(300, () -> sink += brief.applyAsInt(2000));
    }

    static void awaitEndOfInput() {
        try {
            System.in.read();
        } catch (IOException ignored) {
        }
        System.out.println("went well");
        System.exit(0);
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("unload")) {
            runAndDropClass();
            for (int i = 0; i < 3; i++) {
                System.gc();
                Thread.sleep(50);
            }
        }
        spend(400, () -> sink += often() + seldom());
        if (arguments[0].equals("serve")) {
            new Thread(Agent::awaitEndOfInput).start();
            System.out.println("ready");
            spend(100000, () -> sink += often() + seldom());
        }
    }
}

class Brief implements IntUnaryOperator {
    public int applyAsInt(int count) {
        int x = 1;
        for (int i = 0; i < count; i++)
            x = (x * 1103 + 12345) % 1000003;
        return x;
    }
}
