What a satellite for Hybridizer's own runtime knows about its program. The compiler fills in these tables.

//: hyb::upstream_tables [host]
//: needs: hyb::launch
#include <algorithm>
#include <initializer_list>
#include <limits.h>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>
namespace hyb::upstream_abi {
// How the runtime sends a value.
enum class as {
    bytes,        // `detail` of them, unchanged
    flag,         // a bool of `detail` bytes
    letter,       // a char, as the first byte of its UTF-8
    text,         // a string, as a pointer to ASCII
    host_text,    // the same, but UTF-8 (ANSI on Windows) and always on the host
    instance,     // a pointer to an image; `detail` is the only class that it can have, or -1
    items,        // a pointer to the elements of the array type `detail`
    sized_items,  // that pointer, followed by the lengths
    boxed_items,  // a pointer on the host to those two
    resident,     // a pointer to a resident array's image
    callback,     // a delegate: its target, its method's token, and if `detail` is 1 whether that is static
    symbol,       // not sent: the static field `detail`, which the satellite keeps
    block,        // not sent: the address of the arguments' own copy, from which a kernel reads the large ones
};

// A pair of numbers is for fields sorted by ICU, then for fields sorted by ordinal.
struct part {
    as what;
    int detail, our_offset, their_offset[2];
    int owner;  // the parameter, or the number of the class's field
};
struct shape {
    int first_part, parts, our_bytes, their_bytes[2];
};
struct array_type {
    shape element;  // with no parts, the kernel uses the elements where they are
    int rank;
};
struct class_type {
    const char* name;
    int their_id, our_id;
    const char* problem;  // why it cannot be used, or null
    shape fields;
};
struct method_type {
    const char* name;
    int their_id, our_id;
    const char* problem;
};
struct symbol_type {
    const char* names;  // each between two spaces
    unsigned char* data;
    int bytes, elements;  // -1 if it is no array
    bool is_set;
};
struct site_type {
    const char *exception, *format, *place;
    bool has_line;
};

template <class T> struct table {
    T* rows = nullptr;
    int count = 0;
    constexpr table() {}
    template <int Count> constexpr table(T (&rows)[Count]) : rows(rows), count(Count) {}
    T* begin() const { return rows; }
    T* end() const { return rows + count; }
};

enum class sorting { by_variable, ordinal_by_default, icu, ordinal };

struct program {
    table<const part> parts;
    table<const array_type> arrays;
    table<const class_type> classes;  // these two in the order of `their_id`
    table<const method_type> methods;
    table<symbol_type> symbols;
    table<const site_type> sites;
    void (*format)(std::string& to, const char* format, const char* values);
    int fields, string_id;
    bool has_hybrid_arrays;
    sorting order;
};

enum : unsigned { can_fault = 1, needs_arena = 2, needs_workspace = 4, needs_log = 8, reads_lengths = 16 };

struct entry {
    const char* name;
    int (*start)(launch*, const void* arguments);
    shape arguments;
    table<const int> fields;  // twice the number of each that it uses, plus 1 if it assigns to it
    unsigned needs;
};

#pragma pack(push, 1)
struct packed_short {
    short value;
};
#pragma pack(pop)

// Memory that the runtime wrote, as the host can read it.
struct view {
    const char* at;
    long long bytes;
};
struct transfer {
    const char* from;
    char* to;
    long long bytes;
};

template <class T> static inline T read(const void* at) {
    T value;
    memcpy((void*)&value, at, sizeof value);
    return value;
}
}
