// The constants and variables of an image's modules: their bytes, and their names.
#pragma once

#include "image/image.h"
#include "symbol/names.h"

/** Start it as {image}. */
struct statics {
    struct image *image;
    VEC(struct names *) names; // by binary; opened when first needed
};

void statics_free(struct statics *statics);

/** The module that has @addr in one of its segments, or NULL. */
const struct module *statics_module(const struct statics *statics, uint64_t addr);

/** Reads from the image or, where a core leaves constants out, from the module's file. */
bool statics_read(const struct statics *statics, uint64_t addr, void *buffer, size_t bytes);

/** They live as long as @statics. */
struct names *statics_names(struct statics *statics, const struct module *module);

/** The symbol of the variable at @addr in @module, and where that lies; or NULL. */
const char *statics_symbol(struct statics *statics, const struct module *module, uint64_t addr,
                           struct range *ret_extent);
