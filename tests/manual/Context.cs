// What the manual's fragments use without declaring it. Each is compiled inside the class that is named after its page.
global using System.Numerics;
global using Hybridizer.Runtime.CUDAImports;

partial class collectives
{
    static FloatResidentArray items = new(8), kept = new(8), positions = new(8), records = new(8);
    static IntResidentArray count = new(1);
    static HybRunner runner = HybRunner.Auto();

    class Kernels;
}

partial class csharp
{
    static float[] a = [1];
}

partial class device_api
{
    static ulong seed = 1;
    static int thread = 0, a = 2, b = 3;
    const uint FullMask = CUDAIntrinsics.FullMask;
}

partial class diagnostics
{
    static float[] a = [1];
}

partial class exceptions
{
    static int n = 1;
    static double[] inputs = [1], roots = [0];

    static double Solve(double input) => input;

    class DivergedException : Exception
    {
        public int Step { get; init; }
        public double Best { get; init; }
    }
}

partial class host_api
{
    static HybRunner gpu = HybRunner.Auto();
    static dynamic wrapped = gpu.Wrap(typeof(host_api));
    static FloatResidentArray state = new(1);
    static float[] a = [1], b = [1], sum = [0];
    static Ray[] rays = [];
    static Scene scene = new();
    static Solver plate = new();
    static int n = 1;
    static float tolerance = 1;

    static void Draw(float[] image) { }

    record struct Ray(float X, float Y);

    record Hit(Ray Ray, float Distance);

    class Scene
    {
        public float Trace(Ray ray) => ray.X + ray.Y;
    }

    class Solver
    {
        public float[] Temperature = [1];

        public float Step() => Temperature[0] /= 2;
    }
}

partial class linq
{
    static Vector3[] points = [], centres = [];
    static float[] masses = [], energy = [];
    static float[][] speeds = [];
    static int[] nearest = [];
    static float floor = 0;
}

partial class optimisations
{
    static HybRunner gpu = HybRunner.Auto();
    static Sale[] sales = [];
    static float[] values = [1];
    public static float total = 0;

    record struct Sale(int Product, int Quantity, double Price);

    record Row(int Product, double Revenue);
}
