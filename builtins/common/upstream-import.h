Rewrites what Hybridizer's own runtime sends into the layouts that kernels use. Arrays of plain values stay where they are.

//: hyb::upstream_import [host]
//: needs: hyb::limited hyb::upstream_memory
#ifdef _WIN32
extern "C" __declspec(dllimport) int __stdcall MultiByteToWideChar(unsigned, unsigned long, const char*, int, wchar_t*, int);
#endif
namespace hyb::upstream_abi {
// The runtime sorts fields with the host's culture, which is ordinal in .NET's invariant mode.
static inline bool sorts_by_ordinal(sorting order) {
    static const int variable = [] {
        const char* value = getenv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT");
        std::string word = value ? value : "";
        for (char& c : word) c |= 0x20;
        return word == "1" || word == "true" ? 1 : word == "0" || word == "false" ? 0 : -1;
    }();
    if (order == sorting::icu || order == sorting::ordinal) return order == sorting::ordinal;
    return variable < 0 ? order == sorting::ordinal_by_default : variable > 0;
}

template <class T> static inline const T* with_id(table<const T> sorted, long long id) {
    auto is_before = [](const T& row, long long wanted) { return row.their_id < wanted; };
    const T* found = std::lower_bound(sorted.begin(), sorted.end(), id, is_before);
    return found != sorted.end() && found->their_id == id ? found : nullptr;
}

namespace {
class importer {
    const program& all;
    const entry& kernel;
    backend& memory;
    const int order = sorts_by_ordinal(all.order);
    enum : char { unused, used, assigned };
    std::vector<char> uses;
    std::unordered_map<const void*, size_t> copies;
    char* holder = nullptr;     // the object whose fields are being converted
    std::vector<size_t> links;  // where `ours` holds an offset into itself

    size_t append(size_t bytes) {
        size_t at = (ours.size() + 15) / 16 * 16;
        ours.resize(at + bytes);
        return at;
    }
    template <class T> void put(size_t at, T value) { memcpy(&ours[at], &value, sizeof value); }
    void link(size_t at, size_t target) { put(at, target), links.push_back(at); }

    // Points to the one copy of something. Gives its offset if that is still to be filled in, and otherwise 0.
    size_t share(const void* theirs, size_t bytes, size_t to) {
        auto [known, is_new] = copies.try_emplace(theirs);
        if (is_new) known->second = append(bytes);
        return link(to, known->second), is_new ? known->second : 0;
    }
    bool is_copied(const void* theirs, size_t to) { return copies.count(theirs) && !share(theirs, 0, to); }

    // `home` is where the runtime keeps the value, if the kernel's changes must go back there.
    void convert(const part& p, const char* from, char* home, size_t to) {
        from += p.their_offset[order], to += p.our_offset;
        if (home && (p.what == as::bytes || p.what == as::flag))
            changes.push_back({(const char*)to, home + p.their_offset[order], p.what == as::flag ? 1 : p.detail});
        auto pointer = [&] { return read<char*>(from); };
        switch (p.what) {
        case as::bytes: return (void)memcpy(&ours[to], from, p.detail);
        case as::flag: return put(to, std::any_of(from, from + p.detail, [](char byte) { return byte; }));
        case as::letter:
            if (*from & 0x80) throw std::runtime_error("the runtime sends only the first byte of a char that is not ASCII");
            return put(to, (unsigned short)*from);
        case as::text:
        case as::host_text: return convert_text(pointer(), p.what == as::host_text, to);
        case as::instance: return convert_instance(pointer(), p.detail, to);
        case as::items: return convert_items(pointer(), nullptr, all.arrays.rows[p.detail], to);
        case as::sized_items: return convert_items(pointer(), from + 8, all.arrays.rows[p.detail], to);
        case as::boxed_items:
            if (!pointer() || !memory.is_descriptor(pointer()))
                return convert_items(pointer(), nullptr, all.arrays.rows[p.detail], to);
            return convert_items(read<char*>(pointer()), pointer() + 8, all.arrays.rows[p.detail], to);
        case as::resident: return convert_resident(pointer(), to);
        case as::callback:
            // The CPU marshaller leaves out a target that is the field's own object.
            return convert_callback(pointer() || !p.detail || from[16] ? pointer() : holder, read<long long>(from + 8), to);
        case as::block: return link(to, 0);
        case as::symbol: return convert_symbol(all.symbols.rows[p.detail], to);
        }
    }

    void convert_text(const char* theirs, bool is_on_host, size_t to) {
        if (!theirs || is_copied(theirs, to)) return;
        std::vector<char> buffer;
        view text = {theirs, LLONG_MAX};
        for (long long most = 256; !is_on_host; most *= 16) {
            text = memory.look(theirs, 1, most, buffer);
            if (text.bytes > most || memchr(text.at, 0, (size_t)text.bytes)) break;
            if (text.bytes < most) throw std::runtime_error("a string has no end");
        }
        std::vector<unsigned short> units;
#ifdef _WIN32
        if (is_on_host) {  // in the system's code page
            units.resize(strlen(theirs));
            units.resize(MultiByteToWideChar(0, 0, theirs, (int)units.size(), (wchar_t*)units.data(), (int)units.size()));
        } else
#endif
        for (auto next = (const unsigned char*)text.at; *next;) {
            int more = *next >= 0xF0 ? 3 : *next >= 0xE0 ? 2 : *next >= 0xC0 ? 1 : 0;
            unsigned code = *next++ & (more ? 0x3F >> more : 0xFF);
            while (more-- && *next) code = code << 6 | (*next++ & 0x3F);
            if (code > 0xFFFF) units.push_back((unsigned short)(0xD7C0 + (code >> 10))), code = 0xDC00 | (code & 0x3FF);
            units.push_back((unsigned short)code);
        }
        size_t at = share(theirs, 12 + 2 * (units.size() + 1), to);
        put(at, (long long)all.string_id), put(at + 8, (int)units.size());
        for (size_t i = 0; i < units.size(); i++) put(at + 12 + 2 * i, units[i]);
    }

    void convert_instance(char* theirs, int only_class, size_t to) {
        if (!theirs || is_copied(theirs, to)) return;
        std::vector<char> buffer;
        view image = memory.look(theirs, 8, 1024, buffer);
        long long id = read<long long>(image.at);
        // A host that builds an image by hand may leave out the id.
        const class_type* type = id == 0 && only_class >= 0 ? &all.classes.rows[only_class] : with_id(all.classes, id);
        if (!type) throw std::runtime_error("an object is of a class that is not in this satellite, or is marked [Out]");
        if (type->problem) throw std::runtime_error(type->problem);
        const shape& fields = type->fields;
        long long whole = fields.their_bytes[order], sent = all.has_hybrid_arrays ? memory.extent(theirs) : -1;
        if (sent >= 0 && sent < whole)
            throw std::runtime_error(std::string("an array field of a ") + type->name +
                                     " is null, which with hybrid arrays makes the runtime misplace the fields after it");
        if (image.bytes < whole) image = memory.look(theirs, whole, whole, buffer);
        if (uses.empty()) {
            uses.resize(all.fields + 1, unused);
            for (int field : kernel.fields) uses[field / 2] = field % 2 ? assigned : used;
        }
        size_t at = share(theirs, fields.our_bytes, to);
        put(at, (long long)type->our_id);
        char* outer = std::exchange(holder, theirs);
        for (int i = 0; i < fields.parts; i++) {
            const part& p = all.parts.rows[fields.first_part + i];
            if (uses[p.owner] != unused) convert(p, image.at, uses[p.owner] == assigned ? theirs : nullptr, at);
        }
        holder = outer;
    }

    void convert_items(char* theirs, const char* lengths, const array_type& type, size_t to) {
        const shape& element = type.element;
        long long count = 1, stride = element.their_bytes[order];
        if (!theirs && !lengths) return;
        if (lengths) {
            for (int axis = 0; axis < type.rank; axis++) {
                if (read<int>(lengths + 4 * (type.rank + axis))) throw std::runtime_error("an array does not start at index 0");
                put(to + 8 + 4 * axis, read<int>(lengths + 4 * axis));
                count *= read<int>(lengths + 4 * axis);
            }
            if (!theirs) return put(to, size_t{256});  // empty, not null
        } else {
            long long bytes = type.rank == 1 ? memory.extent(theirs) : -1;
            if (bytes < 0 && (element.parts || type.rank > 1 || kernel.needs & reads_lengths))
                throw std::runtime_error("the kernel needs an array's length, which this IntPtr does not have");
            count = bytes < 0 ? INT_MAX : limited(bytes / stride, 0, INT_MAX);
            put(to + 8, (int)count);
        }
        if (!element.parts) return put(to, theirs);
        size_t at = share(theirs, (size_t)count * element.our_bytes, to);
        if (!at || !count) return;
        std::vector<char> buffer;
        const char* items = memory.look(theirs, count * stride, count * stride, buffer).at;
        for (long long i = 0; i < count; i++)
            for (int k = 0; k < element.parts; k++)
                convert(all.parts.rows[element.first_part + k], items + i * stride, theirs + i * stride,
                        at + (size_t)i * element.our_bytes);
    }

    void convert_resident(const char* theirs, size_t to) {
        if (!theirs) return;
        std::vector<char> buffer;
        const char* image = memory.look(theirs, 24, 24, buffer).at;
        long long count = read<long long>(image + 16);
        if (count < 0 || count > INT_MAX) throw std::runtime_error("a resident array has over 2^31 elements, or is marked [Out]");
        put(to, read<char*>(image + 8)), put(to + 8, (int)count);
    }

    void convert_callback(char* target, long long token, size_t to) {
        if (!token) return;
        const method_type* method = with_id(all.methods, token);
        if (!method) throw std::runtime_error("a delegate's method is not in this satellite");
        if (method->problem) throw std::runtime_error(std::string("a delegate's method cannot be used: ") + method->problem);
        convert_instance(target, -1, to);
        put(to + 8, (long long)method->our_id);
    }

    void convert_symbol(const symbol_type& symbol, size_t to) {
        if (!symbol.is_set) throw std::runtime_error(std::string("call CopyToSymbol first, with one of:") + symbol.names);
        size_t at = symbol.elements < 0 ? to : append(symbol.bytes);
        memcpy(ours.data() + at, symbol.data, symbol.bytes);
        if (symbol.elements >= 0) link(to, at), put(to + 8, symbol.elements);
    }

public:
    // The kernel's arguments, then all that they lead to.
    std::vector<char> ours;
    // Until `place`, each starts at an offset into `ours`.
    std::vector<transfer> changes;
    size_t changes_at = 0;

    importer(const program& all, const entry& kernel, backend& memory, const void* const* parameters)
        : all(all), kernel(kernel), memory(memory), ours(kernel.arguments.our_bytes + 1) {
        for (int i = 0; i < kernel.arguments.parts; i++) {
            const part& p = all.parts.rows[kernel.arguments.first_part + i];
            convert(p, p.what == as::symbol || p.what == as::block ? "" : (const char*)parameters[p.owner], nullptr, 0);
        }
        if (changes.empty()) return;
        changes_at = append(changes.size() * sizeof(transfer));
        memcpy(&ours[changes_at], changes.data(), changes.size() * sizeof(transfer));
        for (size_t i = 0; i < changes.size(); i++) links.push_back(changes_at + i * sizeof(transfer));
    }

    bool has_copies() const { return !links.empty(); }

    // Makes `ours` right for an address, and sends it there.
    void place(char* base) {
        for (size_t at : links) put(at, base + read<size_t>(&ours[at]));
        memory.send(base, ours);
    }
};
}
}
