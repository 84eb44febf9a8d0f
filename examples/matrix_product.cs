// Multiplies two matrices in tiles of shared memory, as one would in CUDA C++: hybridizer run examples/matrix_product.cs
using System;
using Hybridizer.Runtime.CUDAImports;

// None is a multiple of the tile's size.
const int Rows = 300, Inner = 200, Columns = 250;

var random = new Random(1);
float[,] a = RandomMatrix(Rows, Inner), b = RandomMatrix(Inner, Columns), product = new float[Rows, Columns];

const int Tile = Matrices.Tile;
var grid = new dim3((Columns + Tile - 1) / Tile, (Rows + Tile - 1) / Tile, 1);
HybRunner gpu = HybRunner.Auto();
gpu.Launch(grid, new dim3(Tile, Tile, 1), () => Matrices.Multiply(a, b, product));

// The kernel adds its terms in this order too, so the sums agree to the last bit.
int wrong = 0;
for (int row = 0; row < Rows; row++)
    for (int column = 0; column < Columns; column++)
    {
        float sum = 0;
        for (int k = 0; k < Inner; k++) sum += a[row, k] * b[k, column];
        if (product[row, column] != sum) wrong++;
    }

Console.WriteLine($"{Rows}x{Inner} times {Inner}x{Columns}: {wrong} of {product.Length} elements differ from a plain loop's.");
Console.WriteLine(wrong == 0 ? "PASS" : "FAIL");
return wrong == 0 ? 0 : 1;

float[,] RandomMatrix(int rows, int columns)
{
    var matrix = new float[rows, columns];
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            matrix[row, column] = random.NextSingle() - 0.5f;
    return matrix;
}

public static class Matrices
{
    public const int Tile = 16;

    // Each block computes one tile of the product, and each of its threads one element.
    public static void Multiply(float[,] a, float[,] b, float[,] product)
    {
        var shared = new SharedMemoryAllocator<float>();
        float[] tileOfA = shared.Allocate(Tile * Tile), tileOfB = shared.Allocate(Tile * Tile);
        int x = threadIdx.x, y = threadIdx.y;
        int row = blockIdx.y * Tile + y, column = blockIdx.x * Tile + x;

        float sum = 0;
        for (int start = 0; start < a.GetLength(1); start += Tile)
        {
            // Each thread fetches one element of each tile, then reads a whole row and column of them.
            tileOfA[y * Tile + x] = ElementOrZero(a, row, start + x);
            tileOfB[y * Tile + x] = ElementOrZero(b, start + y, column);
            ThreadFunctions.SyncThreads();

            for (int k = 0; k < Tile; k++) sum += tileOfA[y * Tile + k] * tileOfB[k * Tile + x];
            ThreadFunctions.SyncThreads();
        }

        if (row < product.GetLength(0) && column < product.GetLength(1)) product[row, column] = sum;
    }

    static float ElementOrZero(float[,] matrix, int row, int column) =>
        row < matrix.GetLength(0) && column < matrix.GetLength(1) ? matrix[row, column] : 0;
}
