using System.Runtime.CompilerServices;

class Split {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long hot(int n) {
        long x = 1;
        for (int i = 0; i < n; i++) x = (x * 1103 + 12345) % 1000003;
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long major() => hot(300000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long minor() => hot(100000) + 1;

    static void Main(string[] arguments) {
        long sum = 0;
        for (int round = int.Parse(arguments[0]); round > 0; round--) sum += major() + minor();
        System.Console.WriteLine(sum);
    }
}
