using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Fills in the sizes that the caller left open, and checks the rest. It must agree with <c>hyb::choose_geometry</c>.
/// </summary>
internal static unsafe class Geometry
{
    const int DefaultThreads = 256, DefaultBlocksPerMultiprocessor = 16, MostThreads = 1024, Warp = 32;
    public const int MostRows = 65535, MostLayers = 64;

    public static bool IsWhole(dim3 extent) => extent.x > 0 && extent.y > 0 && extent.z > 0;

    public static bool IsOpen(dim3 extent) => (extent.x | extent.y | extent.z) == 0;

    public static long Volume(dim3 extent) => (long)extent.x * extent.y * extent.z;

    [MethodImpl(Call.Inline)]
    public static bool IsCooperative(Launch* launch, KernelCopy copy) =>
        (launch->Flags & Launch.Cooperative) != 0 || copy.Has(Traits.SyncsGrid)
        || copy.Entry.Geometry == GeometryKind.Fork;

    public static int BlocksPerMultiprocessor(Launch* launch, KernelCopy copy, DeviceFunction function) =>
        function.BlocksPerMultiprocessor((int)Volume(launch->Block) / copy.Entry.MergedRows, launch->SharedBytes);

    public static long ResidentBlocks(Launch* launch, KernelCopy copy, DeviceFunction function) =>
        (long)BlocksPerMultiprocessor(launch, copy, function) * function.Gpu.Limits.Multiprocessors;

    [MethodImpl(Call.Hot)]
    public static cudaError_t Choose(Launch* launch, KernelCopy copy, DeviceFunction function, byte* frame)
    {
        GeometryKind kind = copy.Entry.Geometry;
        bool isOurs = kind is GeometryKind.Loop or GeometryKind.Fork;
        bool isFlat = isOurs || !copy.Has(Traits.TwoDimensional);
        bool isGridOpen = isOurs || IsOpen(launch->Grid), isBlockOpen = isOurs || IsOpen(launch->Block);
        int threadLimit = Math.Clamp(function.MaxThreads * copy.Entry.MergedRows, 1, MostThreads);
        if (copy.Entry.MaxThreads > 0) threadLimit = Math.Min(threadLimit, copy.Entry.MaxThreads);

        if (isGridOpen) launch->Grid = 1;
        if (isBlockOpen)
        {
            int threads = kind == GeometryKind.Any ? 1 : Math.Min(DefaultThreads, threadLimit);
            launch->Block = Spread(threads, isFlat);
            while (threads > Warp && SharedNeed(launch, copy, frame) > function.MaxSharedBytes)
                launch->Block = Spread(threads /= 2, isFlat);
        }
        var (grid, block, asked) = (launch->Grid, launch->Block, launch->SharedBytes);
        if (!IsWhole(block) || block.z > MostLayers || (double)block.x * block.y * block.z > threadLimit)
            return RefuseBlock(launch, threadLimit);
        if (!IsWhole(grid) || grid.y > MostRows || grid.z > MostRows) return RefuseGrid(launch);

        // The default grid can depend on the bytes per block, and those on the grid.
        cudaError_t error = SettleShared(launch, copy, function, frame, asked);
        if (error != 0 || !isGridOpen || kind == GeometryKind.Any) return error;
        long blocks = Math.Clamp(DefaultBlocks(launch, copy, function, frame), 1, (1L << 30) / Volume(block));
        launch->Grid = Spread(blocks, isFlat);
        error = copy.Cover?.Apply(launch, frame, isBlockOpen) ?? 0;
        return error != 0 ? error : SettleShared(launch, copy, function, frame, asked);
    }

    [MethodImpl(Call.Inline)]
    public static dim3 Spread(long count, bool isFlat)
    {
        int rows = 1;
        while (!isFlat && 4L * rows * rows <= count) rows *= 2;
        return new dim3((int)(isFlat ? count : count / rows), rows);
    }

    [MethodImpl(Call.Inline)]
    static long SharedNeed(Launch* launch, KernelCopy copy, byte* frame) =>
        copy.SharedBytes?.Evaluate(frame, &launch->Grid) ?? 0;

    [MethodImpl(Call.Inline)]
    static cudaError_t SettleShared(Launch* launch, KernelCopy copy, DeviceFunction function, byte* frame, int asked)
    {
        const int Spare = 16 << 10, LeastIfUnsized = 48 << 10;
        long bytes = SharedNeed(launch, copy, frame), limit = function.MaxSharedBytes;
        if (copy.Has(Traits.UnsizedShared) && asked <= bytes && bytes < limit)
            bytes = Math.Min(Math.Max(bytes + Spare, LeastIfUnsized), limit);
        if (bytes >= 0) bytes = Math.Max(bytes, asked);
        if (bytes < 0 || bytes > limit) return RefuseShared(launch, limit, bytes);
        launch->SharedBytes = (int)bytes;
        return 0;
    }

    [MethodImpl(Call.Hot)]
    static long DefaultBlocks(Launch* launch, KernelCopy copy, DeviceFunction function, byte* frame)
    {
        if (IsCooperative(launch, copy)) return ResidentBlocks(launch, copy, function);
        dim3* ones = stackalloc dim3[] { 1, 1 };
        long iterations = copy.Entry.Geometry == GeometryKind.Loop ? copy.Iterations?.Evaluate(frame, ones) ?? -1 : -1;
        return iterations >= 0
            ? (iterations - 1) / launch->Block.x + 1
            : DefaultBlocksPerMultiprocessor * function.Gpu.Limits.Multiprocessors;
    }

    static string Show(dim3 extent) => $"{extent.x} x {extent.y} x {extent.z}";

    static cudaError_t RefuseBlock(Launch* launch, int limit) => launch->Refuse(
        $"this kernel needs blocks of 1 to {limit} threads, at most {MostLayers} along z, not {Show(launch->Block)}:" +
        " change SetDistrib");

    static cudaError_t RefuseGrid(Launch* launch) => launch->Refuse(
        $"a grid needs 1 or more blocks along x and 1 to {MostRows} along y and z, not {Show(launch->Grid)}:" +
        " change SetDistrib");

    static cudaError_t RefuseShared(Launch* launch, long limit, long bytes) => launch->Refuse(
        $"a block can have 0 to {limit} bytes of __shared__ memory, not {bytes}: ask for less, or use smaller blocks");
}
