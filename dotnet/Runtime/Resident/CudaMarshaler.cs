using System.Reflection;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// Keeps ordinary arrays on the GPU, for launches and native calls that take their addresses. With no GPU, an array is
/// pinned and used in place.
/// </summary>
public sealed class CudaMarshaler : ICustomMarshaler
{
    readonly record struct Entry(ResidentArray Copy, GCHandle Pin, IntPtr Address);

    readonly Dictionary<object, Entry> entries = new(ReferenceEqualityComparer.Instance);

    CudaMarshaler() { }

    /// <summary>The marshaller that runners share, and that P/Invoke uses.</summary>
    public static CudaMarshaler Instance { get; } = new();

    /// <summary>Called by P/Invoke for a parameter that names this class as its custom marshaller.</summary>
    public static ICustomMarshaler GetInstance(string cookie) => Instance;

    /// <summary>Has no effect: a launch always packs its objects and small arrays into one copy.</summary>
    public static void changeAggregation(bool useAggregation) { }

    /// <summary>
    /// Uploads an array, unless it is there already, and returns the address that stands in for it. A resident array
    /// gives its <see cref="ResidentArray.DevicePointer"/>.
    /// </summary>
    public IntPtr MarshalManagedToNative(object? managedObj) => MarshalManagedToNative(managedObj, false);

    /// <summary>The same, but with <paramref name="skipMemcpy"/> the elements are not uploaded.</summary>
    public IntPtr MarshalManagedToNative(object? managedObj, bool skipMemcpy)
    {
        if (managedObj == null) return 0;
        if (managedObj is ResidentArray resident) return resident.DevicePointer;
        lock (entries)
        {
            if (!entries.TryGetValue(managedObj, out Entry entry))
                entries.Add(managedObj, entry = Send(managedObj, upload: !skipMemcpy));
            return entry.Address;
        }
    }

    /// <summary>Copies an array back and frees its device copy. It does nothing for one that has none.</summary>
    public void CleanUpManagedData(object? managedObj) => CleanUpManagedData(managedObj, false);

    /// <summary>The same, but with <paramref name="skipMemcpy"/> nothing is copied back.</summary>
    public void CleanUpManagedData(object? managedObj, bool skipMemcpy)
    {
        Entry entry;
        lock (entries)
            if (managedObj == null || !entries.Remove(managedObj, out entry)) return;
        try
        {
            if (!skipMemcpy) entry.Copy.RefreshHost();
        }
        finally
        {
            entry.Copy.Dispose();
            entry.Pin.Free();
        }
    }

    /// <inheritdoc cref="CleanUpManagedData(object)"/>
    public void CleanUpNativeData(IntPtr pNativeData) => CleanUpNativeData(pNativeData, false);

    /// <inheritdoc cref="CleanUpManagedData(object, bool)"/>
    public void CleanUpNativeData(IntPtr pNativeData, bool skipMemcpy)
    {
        lock (entries)
            CleanUpManagedData(entries.FirstOrDefault(pair => pair.Value.Address == pNativeData).Key, skipMemcpy);
    }

    /// <summary>Frees every device copy, and copies nothing back.</summary>
    public void Free()
    {
        lock (entries)
            foreach (object array in entries.Keys.ToArray()) CleanUpManagedData(array, skipMemcpy: true);
    }

    /// <summary>Whether no array has a device copy.</summary>
    public bool IsClean()
    {
        lock (entries) return entries.Count == 0;
    }

    object ICustomMarshaler.MarshalNativeToManaged(IntPtr pNativeData) =>
        throw new NotSupportedException("A device address cannot become an object. Declare the result as an IntPtr.");

    int ICustomMarshaler.GetNativeDataSize() => -1;

    static Entry Send(object value, bool upload)
    {
        Type type = value.GetType();
        // Each kernel has its own layout for an object, so no one image would serve them all.
        if (!type.IsSZArray || type.GetElementType() is not { IsValueType: true } element
            || Nullable.GetUnderlyingType(element) != null)
            throw new NotSupportedException(
                $"A {type} cannot be kept on the GPU: only a one-dimensional array of values can. Pass it to the" +
                " kernel itself, and keep its large data in resident arrays.");

        var copy = (ResidentArray)Activator.CreateInstance(
            typeof(DeviceCopy<>).MakeGenericType(element),
            BindingFlags.Public | BindingFlags.Instance | BindingFlags.DoNotWrapExceptions, null, [value, upload], null)!;
        GCHandle pin = GCHandle.Alloc(value, GCHandleType.Pinned);
        try
        {
            return new Entry(copy, pin, copy.DevicePointer);
        }
        catch
        {
            copy.Dispose();
            pin.Free();
            throw;
        }
    }

    /// <summary>A resident array whose host copy is the caller's array.</summary>
    sealed class DeviceCopy<T> : ResidentArray<T> where T : struct
    {
        readonly T[] array;

        public DeviceCopy(T[] array, bool upload) : base(array.Length) =>
            (this.array, host) = (array, upload ? array : null);

        // The application never sees this object.
        public override ResidentArray<T> Slice(int start, int length) => throw new NotSupportedException();

        private protected override Array NewHostArray() => array;

        private protected override bool OwnsHostCopy => false;
    }
}
