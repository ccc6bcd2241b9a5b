#include "profile/amount.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

static struct units_text magnitude_text(double value, const char *unit)
{
    static const struct {
        const char *name;
        double ns;
    } times[] = {
        {"nanoseconds", 1}, {"microseconds", 1e3}, {"milliseconds", 1e6}, {"seconds", 1e9}};

    if (strcmp(unit, "bytes") == 0)
        return units_size(value);
    for (size_t i = 0; value > 0 && i < ARRAY_SIZE(times); i++) {
        if (strcmp(unit, times[i].name) == 0)
            return units_time((uint64_t)fmin(value * times[i].ns, 1e19));
    }
    return units_count(value);
}

static struct units_text with_sign(double value, const char *unit, const char *plus)
{
    struct units_text out;
    value = round(value);
    const char *sign = value < 0 ? "-" : value > 0 ? plus : "";
    snprintf(out.text, sizeof(out.text), "%s%.60s", sign, magnitude_text(fabs(value), unit).text);
    return out;
}

struct units_text amount_text(double value, const char *unit)
{
    return with_sign(value, unit, "");
}

struct units_text amount_change(double value, const char *unit)
{
    return with_sign(value, unit, "+");
}

struct units_text amount_date(int64_t time_ns)
{
    struct units_text out = {0};
    time_t seconds = time_ns / (int64_t)NS_PER_S;
    struct tm parts;
    strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M:%S", gmtime_r(&seconds, &parts));
    return out;
}
