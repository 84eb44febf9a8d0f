using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Remembers something of types or methods without keeping a plug-in loaded. A weak table alone would not do: this runtime may be
/// a part of the plug-in, and the entry for a type such as <c>int</c> would then hold it for ever.
/// </summary>
internal sealed class MemberCache<TMember, TValue> where TMember : MemberInfo where TValue : class
{
    readonly ConcurrentDictionary<TMember, TValue> lasting = [];
    readonly ConditionalWeakTable<TMember, TValue> collectible = [];

    public TValue? Find(TMember member) =>
        lasting.TryGetValue(member, out TValue? value) || collectible.TryGetValue(member, out value) ? value : null;

    public TValue GetOrAdd(TMember member, Func<TMember, TValue> make) => Find(member) ?? Add(member, make(member));

    /// <summary>Gives the value that another thread has added first, if any.</summary>
    public TValue Add(TMember member, TValue value) =>
        member.IsCollectible ? collectible.GetValue(member, _ => value) : lasting.GetOrAdd(member, value);

    public void Clear()
    {
        lasting.Clear();
        collectible.Clear();
    }
}
