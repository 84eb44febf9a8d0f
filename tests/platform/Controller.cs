using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;
using Microsoft.AspNetCore.Mvc;

public interface IScale { float Factor { get; } }

public class Home : ControllerBase, IScale
{
    readonly float offset = 2;

    public float Factor { get; set; } = 3;

    static float Scaled(IScale scale, float x) => scale.Factor * x;

    [EntryPoint]
    public void Shift(float[] x) => Parallel.For(0, x.Length, i => x[i] = Scaled(this, x[i]) + offset);

    public float Twice(HybRunner gpu, float x) => gpu.Run(() => offset * x);

#if USES_BASE
    [EntryPoint]
    public void Peek(bool[] isNull) => isNull[0] = Request == null;
#endif
}
