Formats values as .NET's invariant culture does, where no runtime of ours is there to do it.

//: hyb::upstream_format [host]
//: needs: hyb::bit_cast hyb::limited
#include <string>
namespace hyb::upstream_text {
// 0.digits times 10 to the `point`. Zero has no digits.
struct decimal {
    bool is_negative;
    std::string digits;
    int point;
    bool is_real = true;

    char operator[](int at) const { return at >= 0 && at < (int)digits.size() ? digits[at] : '0'; }

    static decimal of(double value, int count) {
        char text[800];
        snprintf(text, sizeof text, "%.*e", count - 1, fabs(value));
        decimal number = {(bool)signbit(value), "", atoi(strchr(text, 'e') + 1) + 1};
        for (const char* c = text; *c != 'e'; c++) number.digits.append(*c >= '0' && *c <= '9', *c);
        return number.cut(count), number;
    }

    // Keeps this many digits. .NET rounds a half to even in a real, and up in an integer.
    void cut(int count) {
        bool stays_even = is_real && (int)digits.size() == count + 1 && (*this)[count - 1] % 2 == 0;
        bool goes_up = (*this)[count] >= '5' + stays_even;
        digits.resize(limited(count, 0, digits.size()));
        while (!digits.empty() && digits.back() == (goes_up ? '9' : '0')) digits.pop_back();
        if (goes_up && digits.empty()) digits = "0", point++;
        if (goes_up) digits.back()++;
        if (digits.empty()) point = 1;
    }

    std::string fixed(int places, bool has_groups) const {
        std::string text = is_negative ? "-" : "";
        if (point <= 0) text += '0';
        for (int at = 0; at < point; at++) text.append(has_groups && at && (point - at) % 3 == 0, ',') += (*this)[at];
        for (int at = 0; at < places; at++) text.append(at == 0, '.') += (*this)[point + at];
        return text;
    }

    std::string scientific(int places, char letter, int width) const {
        std::string exponent = std::to_string(abs(point - 1));
        exponent.insert(0, limited(width - (int)exponent.size(), 0, width), '0');
        return decimal{is_negative, digits, 1}.fixed(places, false) + letter + (point < 1 ? '-' : '+') + exponent;
    }
};

// `general` is the number of digits that the G format shows without an exponent.
static inline std::string show(decimal number, char letter, int precision, int general) {
    char kind = letter & ~0x20, e = 'E' | (letter & 0x20);
    if (kind == 'E') return number.cut((precision = precision < 0 ? 6 : precision) + 1), number.scientific(precision, e, 3);
    if (kind == 'F' || kind == 'N')
        return number.cut(number.point + (precision = precision < 0 ? 2 : precision)), number.fixed(precision, kind == 'N');
    if (precision > 0) number.cut(general = precision);
    int count = (int)number.digits.size();
    if (number.point > general || number.point < -3) return number.scientific(count - 1, e, 2);
    return number.fixed(count - number.point, false);
}

static inline std::string show_real(double value, bool is_single, char letter, int precision) {
    if (value - value != 0) return value > 0 ? "Infinity" : value < 0 ? "-Infinity" : "NaN";
    char kind = letter & ~0x20;
    if (kind == 'R') precision = -1;
    if (kind != 'R' && (kind != 'G' || precision > 0)) return show(decimal::of(value, 770), letter, precision, 0);
    for (int count = 1;; count++) {
        decimal number = decimal::of(value, count);
        std::string text = "0" + number.digits + "e" + std::to_string(number.point - (int)number.digits.size());
        if ((is_single ? strtof(text.c_str(), nullptr) : strtod(text.c_str(), nullptr)) == fabs(value))
            return show(number, letter, -1, is_single ? 9 : 17);
    }
}

static inline std::string show_integer(unsigned long long bits, int bytes, bool is_signed, char letter, int precision) {
    char text[400], kind = letter & ~0x20;
    if (kind == 'X') return snprintf(text, sizeof text, letter == 'X' ? "%0*llX" : "%0*llx", precision, bits), text;
    bool is_negative = is_signed && bits >> (8 * bytes - 1);
    std::string digits = std::to_string(is_negative ? (0 - bits) & (~0ULL >> (64 - 8 * bytes)) : bits);
    int count = (int)digits.size();
    if (kind == 'D') return std::string(is_negative, '-').append(limited(precision - count, 0, 400), '0') + digits;
    decimal number = {is_negative, digits, count, false};
    return number.cut(count), show(number, letter, precision, count);
}

static inline std::string show_units(const char* units, long long count) {
    std::string text;
    auto unit = [=](long long at) { return (unsigned)(unsigned char)units[2 * at] | (unsigned char)units[2 * at + 1] << 8; };
    for (long long at = 0; at < count; at++) {
        unsigned code = unit(at);
        if (code >> 10 == 0x36 && at + 1 < count && unit(at + 1) >> 10 == 0x37) code = (code << 10) + unit(++at) - 0x35FDC00;
        if (code >> 11 == 0x1B) code = 0xFFFD;
        int more = code > 0xFFFF ? 3 : code > 0x7FF ? 2 : code > 0x7F ? 1 : 0;
        text += (char)(more ? 0xFF80 >> more | code >> 6 * more : code);
        while (more--) text += (char)(0x80 | (code >> 6 * more & 0x3F));
    }
    return text;
}
}

namespace hyb {
// A hole is "{" TYPE BYTES LETTER PRECISION "," ALIGNMENT "}", and "{{" is a brace.
static inline void upstream_format(std::string& to, const char* format, const char* values) {
    using namespace upstream_text;
    for (const char* c = format; *c; c++) {
        if (*c != '{' || *++c == '{') {
            to += *c;
            continue;
        }
        char type = c[0], letter = c[2], *rest;
        int bytes = c[1] - '0', precision = (int)strtol(c + 3, &rest, 10), alignment = (int)strtol(rest + 1, &rest, 10);
        unsigned long long bits;
        memcpy(&bits, values, 8);
        long long units = type == 's' ? limited((long long)bits, 0, LLONG_MAX) : 1;
        std::string text = type == 'b'   ? bits ? "True" : "False"
                           : type == 'c' ? show_units(values, 1)
                           : type == 's' ? show_units(values + 8, units)
                           : type != 'f' ? show_integer(bits, bytes, type == 'i', letter, precision)
                           : bytes == 4  ? show_real(bit_cast<float>((unsigned)bits), true, letter, precision)
                                         : show_real(bit_cast<double>(bits), false, letter, precision);
        values += 8 + (type == 's' ? (2 * units + 7) / 8 * 8 : 0);
        long long width = type == 's' || type == 'c' ? units : (long long)text.size();
        to.append(limited(alignment - width, 0, INT_MAX), ' ').append(text).append(limited(-alignment - width, 0, INT_MAX), ' ');
        c = rest;
    }
}
}
