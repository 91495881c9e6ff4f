/* Finds the next definition of a function. dlsym would take the loader's lock, which a signal handler must
 * not, and calling it for every hook ahead of time would slow each exec. The libraries that a program starts
 * with never move, so their tables can be read with no lock. */
#include "shim/shim.h"

#include <dlfcn.h>
#include <link.h>

#pragma weak _r_debug
#pragma weak dlsym

enum { HIDDEN_VERSION = 0x8000 };

struct tables {
    const uint32_t *hash;
    const ElfW(Sym) * symbols;
    const ElfW(Half) * versions;
    const char *names;
};

static struct tables tables_of(const struct link_map *library) {
    struct tables tables = {0};
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these addresses only if the dynamic section is writable. */
        ElfW(Addr) address = entry->d_un.d_ptr + (entry->d_un.d_ptr < library->l_addr ? library->l_addr : 0);
        const void *table = (const void *)address; /* NOLINT(performance-no-int-to-ptr) */
        if (entry->d_tag == DT_GNU_HASH) tables.hash = table;
        if (entry->d_tag == DT_SYMTAB) tables.symbols = table;
        if (entry->d_tag == DT_VERSYM) tables.versions = table;
        if (entry->d_tag == DT_STRTAB) tables.names = table;
    }
    return tables;
}

static bool same(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

/* Returns the symbol's default version, or else a hidden one that is kept for old programs. */
static const ElfW(Sym) * look_up(const struct tables *tables, const char *name) {
    uint32_t hash = 5381, bucket_count = tables->hash[0], first = tables->hash[1];
    for (const char *at = name; *at; at++) hash = hash * 33 + (unsigned char)*at;
    const uint32_t *buckets = tables->hash + 4 + tables->hash[2] * (sizeof(ElfW(Addr)) / sizeof *buckets);
    const ElfW(Sym) *old = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        const ElfW(Sym) *symbol = &tables->symbols[index];
        uint32_t chained = buckets[bucket_count + index - first];
        if ((chained | 1) == (hash | 1) && symbol->st_shndx != SHN_UNDEF &&
            same(tables->names + symbol->st_name, name)) {
            if (!tables->versions || !(tables->versions[index] & HIDDEN_VERSION)) return symbol;
            old = symbol;
        }
        if (chained & 1) break;
    }
    return old;
}

/* Returns false if only dlsym can answer: under musl, with no GNU hash table, or for an IFUNC. */
static bool search(const char *name, void **out) {
    const struct link_map *library = &_r_debug ? _r_debug.r_map : NULL;
    while (library && library->l_ld != _DYNAMIC) library = library->l_next;
    while (library && (library = library->l_next)) {
        struct tables tables = tables_of(library);
        if (!tables.hash || !tables.symbols || !tables.names) return false;
        const ElfW(Sym) *symbol = look_up(&tables, name);
        if (!symbol) continue;
        *out = (void *)(library->l_addr + symbol->st_value); /* NOLINT(performance-no-int-to-ptr) */
        return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
    }
    return false;
}

void *next_function(void **cache, const char *name) {
    void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (function) return function;
    if (!search(name, &function)) {
        int saved = errno;
        function = &dlsym ? dlsym(RTLD_NEXT, name) : NULL;
        errno = saved;
    }
    __atomic_store_n(cache, function, __ATOMIC_RELAXED);
    return function;
}
