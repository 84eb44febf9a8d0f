using System.Diagnostics;
using System.Dynamic;
using System.Linq.Expressions;
using System.Reflection;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// What <see cref="HybRunner.Wrap"/> returns. Through <c>dynamic</c> it has a method for each entry point of the
/// wrapped type, which runs the kernel and returns its result, or 0. Its setters change the runner's settings.
/// </summary>
public sealed class KernelProxy : IDynamicMetaObjectProvider
{
    internal readonly HybRunner Runner;
    internal readonly object? Target;
    readonly EntryPoints entryPoints;

    internal KernelProxy(HybRunner runner, object? target, EntryPoints entryPoints) =>
        (Runner, Target, this.entryPoints) = (runner, target, entryPoints);

    /// <inheritdoc cref="HybRunner.SetDistrib(int, int)"/>
    public dynamic SetDistrib(int gridDimX, int blockDimX) => After(Runner.SetDistrib(gridDimX, blockDimX));

    /// <inheritdoc cref="HybRunner.SetDistrib(dim3, dim3)"/>
    public dynamic SetDistrib(dim3 grid, dim3 block) => After(Runner.SetDistrib(grid, block));

    /// <inheritdoc cref="HybRunner.SetDistrib(int, int, int, int, int, int)"/>
    public dynamic SetDistrib(int gridDimX, int gridDimY, int blockDimX, int blockDimY, int blockDimZ, int shared) =>
        After(Runner.SetDistrib(gridDimX, gridDimY, blockDimX, blockDimY, blockDimZ, shared));

    /// <inheritdoc cref="HybRunner.SetDistrib(int, int, int, int, int, int, int)"/>
    public dynamic SetDistrib(
        int gridDimX, int gridDimY, int gridDimZ, int blockDimX, int blockDimY, int blockDimZ, int shared) =>
        After(Runner.SetDistrib(gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, shared));

    /// <inheritdoc cref="HybRunner.SetShared"/>
    public dynamic SetShared(int shared) => After(Runner.SetShared(shared));

    /// <inheritdoc cref="HybRunner.SetStream"/>
    public dynamic SetStream(cudaStream_t stream) => After(Runner.SetStream(stream));

    /// <inheritdoc cref="HybRunner.SetGridSync"/>
    public dynamic SetGridSync(bool value) => After(Runner.SetGridSync(value));

    /// <inheritdoc cref="HybRunner.SetDevice"/>
    public dynamic SetDevice(int device) => After(Runner.SetDevice(device));

    /// <summary>How many blocks of an entry point fit on one multiprocessor at once.</summary>
    public int MaxBlocksPerSM(string method, int threadsPerBlock, int shared = 0) =>
        entryPoints.MaxBlocksPerSM(Runner, entryPoints.Single(method), threadsPerBlock, shared);

    /// <inheritdoc cref="MaxBlocksPerSM(string, int, int)"/>
    public int MaxBlocksPerSM(MethodInfo method, int threadsPerBlock, int shared = 0) =>
        Runner.MaxBlocksPerSM(method, threadsPerBlock, shared);

    /// <inheritdoc cref="MaxBlocksPerSM(string, int, int)"/>
    public int MaxBlocksPerSM(Delegate method, int threadsPerBlock, int shared = 0) =>
        MaxBlocksPerSM(method.Method, threadsPerBlock, shared);

    /// <inheritdoc cref="HybRunner.LastKernelDuration"/>
    public Stopwatch LastKernelDuration => Runner.LastKernelDuration;

    /// <inheritdoc cref="HybRunner.CheckExceptions"/>
    public void CheckExceptions() => Runner.CheckExceptions();

    object After(HybRunner _) => this;

    DynamicMetaObject IDynamicMetaObjectProvider.GetMetaObject(Expression parameter) => new Binding(parameter, this);

    // Runs once for each call site and set of argument types. The rule that it returns holds no proxy and no target.
    sealed class Binding(Expression parameter, KernelProxy proxy)
        : DynamicMetaObject(parameter, BindingRestrictions.Empty, proxy)
    {
        public override DynamicMetaObject BindInvokeMember(InvokeMemberBinder binder, DynamicMetaObject[] args)
        {
            EntryPoints table = proxy.entryPoints;
            Expression self = Expression.Convert(Expression, typeof(KernelProxy));
            BindingRestrictions rules = BindingRestrictions.GetExpressionRestriction(Expression.AndAlso(
                Expression.TypeIs(Expression, typeof(KernelProxy)),
                Expression.ReferenceEqual(Expression.Field(self, nameof(entryPoints)), Expression.Constant(table))));

            if (table.Has(binder.Name)) return table.Bind(binder, self, args, rules);
            if (typeof(KernelProxy).GetMember(binder.Name).Length == 0) throw table.Missing(binder.Name);
            DynamicMetaObject own = binder.FallbackInvokeMember(this, args);
            return new DynamicMetaObject(own.Expression, rules.Merge(own.Restrictions));
        }
    }
}
