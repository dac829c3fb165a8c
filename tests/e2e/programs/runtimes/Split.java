public class Split {
    static int modulus = 1000003;

    static int hot(int n) {
        int x = 1;
        for (int i = 0; i < n; i++) x = (x * 1103 + 12345) % modulus; // the hot line
        return x;
    }

    // Short calls, so that the callers are soon compiled: interpreted ones have no name.
    static int major() { return hot(3000) + 1; }

    static int minor() { return hot(1000) + 1; }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int round = 100 * Integer.parseInt(arguments[0]); round > 0; round--)
            sum += major() + minor();
        System.out.println(sum);
    }
}
