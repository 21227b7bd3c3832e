/* Constant tables, each in the narrowest type that holds it. The compiler resolves the type, so it costs nothing. */
#ifndef FEDTA_TABLE_H
#define FEDTA_TABLE_H

#include "fedta_base.h"

typedef enum { FEDTA_SAME, FEDTA_UINT8, FEDTA_INT8, FEDTA_UINT16, FEDTA_INT16, FEDTA_INT32 } fedta_type;

typedef struct {
    fedta_type type;
    const void *values;
    int32_t same; /* the value of all entries, if the type is FEDTA_SAME */
} fedta_table;

FEDTA_INLINE int32_t fedta_at(fedta_table table, size_t index)
{
    switch (table.type) {
    case FEDTA_UINT8:
        return ((const uint8_t *)table.values)[index];
    case FEDTA_INT8:
        return ((const int8_t *)table.values)[index];
    case FEDTA_UINT16:
        return ((const uint16_t *)table.values)[index];
    case FEDTA_INT16:
        return ((const int16_t *)table.values)[index];
    case FEDTA_INT32:
        return ((const int32_t *)table.values)[index];
    default:
        return table.same;
    }
}

#endif
