/* Doubly linked lists of objects that hold their own links. */
#ifndef RUNTIME_LIST_H
#define RUNTIME_LIST_H

#include <stddef.h>

typedef struct runtime_link {
    struct runtime_link *newer, *older;
} runtime_link;

/* All zeros is empty. */
typedef struct {
    runtime_link *newest, *oldest;
} runtime_list;

#define RUNTIME_ITEM(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

static inline void runtime_list_add(runtime_list *list, runtime_link *link)
{
    *link = (runtime_link){.older = list->newest};
    *(list->newest ? &list->newest->newer : &list->oldest) = link;
    list->newest = link;
}

static inline void runtime_list_remove(runtime_list *list, runtime_link *link)
{
    *(link->newer ? &link->newer->older : &list->newest) = link->older;
    *(link->older ? &link->older->newer : &list->oldest) = link->newer;
}

#endif
