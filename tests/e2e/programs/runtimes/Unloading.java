import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;

/** Spends its time in a class that it then unloads, and has another method compiled in its place. */
public class Unloading {
    static int sink;

    public static class Plugin implements Runnable {
        static int sink;

        static int departed(int x) {
            for (int i = 0; i < 1000; i++) x = (x * 1103 + 12345) % 1000003;
            return x;
        }

        public void run() {
            for (int i = 0; i < 100000; i++) sink = departed(sink);
        }
    }

    static int innocent(int x) {
        for (int i = 0; i < 10; i++) x = (x * 1103 + 12345) % 1000003;
        return x;
    }

    static void runPlugin() throws Exception {
        URL[] here = {new File(".").toURI().toURL()};
        try (var loader = new URLClassLoader(here, null)) {
            ((Runnable) loader.loadClass("Unloading$Plugin").getConstructor().newInstance()).run();
        }
    }

    public static void main(String[] arguments) throws Exception {
        runPlugin();
        for (int i = 0; i < 3; i++) {
            System.gc();
            Thread.sleep(50);
        }
        for (int i = 0; i < 200000; i++) sink = innocent(sink);
        Thread.sleep(200);
    }
}
