// Classifies a batch with a multi-layer perceptron: `Vector<T>` dot products, and LINQ for the softmax and the best classes.
using System.Numerics;

namespace Bench.Ports;

public record struct Guess(int Class, float Probability);

public record Layer(float[][] Weights, float[] Bias, Func<float, float> Activation)
{
    public float[] Forward(float[] x)
    {
        var y = new float[Bias.Length];
        for (int o = 0; o < y.Length; o++) y[o] = Activation(Dot(Weights[o], x) + Bias[o]);
        return y;
    }

    static float Dot(ReadOnlySpan<float> a, ReadOnlySpan<float> b)
    {
        var lanes = Vector<float>.Zero;
        int i = 0;
        for (; i <= a.Length - Vector<float>.Count; i += Vector<float>.Count) lanes += new Vector<float>(a[i..]) * new Vector<float>(b[i..]);
        float sum = Vector.Sum(lanes);
        for (; i < a.Length; i++) sum += a[i] * b[i];
        return sum;
    }
}

public class Network(List<Layer> layers)
{
    public Guess[][] Classify(float[][] batch, int k)
    {
        var result = new Guess[batch.Length][];
        Parallel.ForEach(batch, (sample, _, index) =>
        {
            float[] logits = layers.Aggregate(sample, (x, layer) => layer.Forward(x));
            float max = logits.Max(), total = logits.Sum(v => MathF.Exp(v - max));
            result[index] = logits.Select((v, c) => new Guess(c, MathF.Exp(v - max) / total)).OrderByDescending(g => g.Probability).Take(k).ToArray();
        });
        return result;
    }
}
