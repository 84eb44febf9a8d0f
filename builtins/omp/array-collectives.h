//: hyb::collective_bytes [host device]
namespace hyb {
// A sort only moves its values, so types of one size share an instantiation.
template <class Word, int Count> struct collective_words {
    Word words[Count];
};
template <class Word, int Count>
using collective_bytes = std::conditional_t<Count == 1, Word, collective_words<Word, Count>>;
}

//: hyb::collective_totals [host]
//: needs: hyb::load_unaligned
namespace hyb {
// A fixed size makes floating-point results the same for any number of workers.
constexpr long long collective_chunk = 1024;

static inline long long collective_chunks(long long count) { return (count + collective_chunk - 1) / collective_chunk; }

// Combines each chunk's items. Managed arrays are aligned to 8 only.
template <class T, class Op> static void collective_totals(const T* items, long long count, T* totals, Op op) {
#pragma omp parallel for if (count > 32 * collective_chunk)
    for (long long from = 0; from < count; from += collective_chunk) {
        T total = load_unaligned(items + from);
        for (long long i = from + 1; i < from + collective_chunk && i < count; i++)
            total = op(total, load_unaligned(items + i));
        totals[from / collective_chunk] = total;
    }
}
}

//: hyb::collective_reduce [host]
//: needs: hyb::load_unaligned hyb::store_unaligned hyb::launch hyb::collective_arguments hyb::collective_totals
namespace hyb {
template <class T, class Op> static int collective_reduce(launch* l, const collective_arguments& a, Op op) {
    if (l->flags & query_flag) return l->workspace_bytes = (2 * collective_chunks(a.count) + 2) * sizeof(T), 0;
    T *items = (T*)a.items, *totals = (T*)l->workspace, result = collective_value<T>(a.initial);
    long long count = collective_count(a.count_at, a.count);
    for (; count > 1; count = collective_chunks(count), items = totals, totals += count)
        collective_totals(items, count, totals, op);
    store_unaligned((T*)a.results, count ? op(result, load_unaligned(items)) : result);
    return 0;
}
}

//: hyb::collective_scan [host]
//: needs: hyb::load_unaligned hyb::store_unaligned hyb::launch hyb::collective_arguments hyb::collective_totals
namespace hyb {
template <class T, bool Inclusive, class Op>
static int collective_scan(launch* l, const collective_arguments& a, Op op) {
    if (l->flags & query_flag) return l->workspace_bytes = collective_chunks(a.count) * sizeof(T), 0;
    T *items = (T*)a.items, *results = (T*)a.results, *totals = (T*)l->workspace;
    long long count = collective_count(a.count_at, a.count);
    collective_totals(items, count, totals, op);
    if (!Inclusive && count) totals[0] = op(collective_value<T>(a.initial), totals[0]);
    for (long long i = 1; i < collective_chunks(count); i++) totals[i] = op(totals[i - 1], totals[i]);
#pragma omp parallel for if (count > 32 * collective_chunk)
    for (long long from = 0; from < count; from += collective_chunk) {
        T before = from ? totals[from / collective_chunk - 1] : collective_value<T>(a.initial);
        for (long long i = from; i < from + collective_chunk && i < count; i++) {
            T item = load_unaligned(items + i), through = Inclusive && i == 0 ? item : op(before, item);
            store_unaligned(results + i, Inclusive ? through : before);
            before = through;
        }
    }
    return 0;
}
}

//: hyb::collective_sort hyb::collective_top [host]
//: needs: hyb::load_unaligned hyb::store_unaligned hyb::launch hyb::collective_arguments hyb::collective_rank
#include <algorithm>

namespace hyb {
template <class Key, class Value, bool Descending>
static int collective_order(launch* l, const collective_arguments& a, void* keys_to, void* values_to, int most) {
    constexpr bool has_values = !std::is_void_v<Value>;
    using Carried = std::conditional_t<has_values, Value, char>;
    struct pair {
        Key key;
        Carried value;
    }* pairs = (pair*)l->workspace;
    if (l->flags & query_flag) return l->workspace_bytes = a.count * sizeof(pair), 0;
    int count = collective_count(a.count_at, a.count);
    for (int i = 0; i < count; i++)
        pairs[i] = {((Key*)a.items)[i], has_values ? load_unaligned((Carried*)a.values + i) : Carried{}};
    std::stable_sort(pairs, pairs + count, [](const pair& x, const pair& y) {
        return collective_rank((Descending ? y : x).key) < collective_rank((Descending ? x : y).key);
    });
    for (int i = 0; i < count && i < most; i++) {
        ((Key*)keys_to)[i] = pairs[i].key;
        if (has_values) store_unaligned((Carried*)values_to + i, pairs[i].value);
    }
    return 0;
}

template <class Key, class Value, bool Descending>
static int collective_sort(launch* l, const collective_arguments& a) {
    return collective_order<Key, Value, Descending>(l, a, a.items, a.values, a.count);
}

template <class Key, class Value> static int collective_top(launch* l, const collective_arguments& a) {
    return collective_order<Key, Value, true>(l, a, a.results, a.result_values, a.k);
}
}
