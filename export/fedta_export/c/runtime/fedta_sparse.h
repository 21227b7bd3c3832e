/* Synapses of which only those with a weight are stored, sorted by their source. */
#ifndef FEDTA_SPARSE_H
#define FEDTA_SPARSE_H

#include "fedta_table.h"

typedef struct {
    fedta_table starts; /* each source's first synapse, and then the number of all */
    fedta_table targets;
    fedta_table weights;
    uint32_t *drive; /* the synaptic input of each neuron, which wraps at 32 bits */
} fedta_sparse;

FEDTA_INLINE void fedta_sparse_add(fedta_sparse layer, size_t source, int32_t value)
{
    size_t end = (size_t)fedta_at(layer.starts, source + 1);
    for (size_t synapse = (size_t)fedta_at(layer.starts, source); synapse != end; synapse++) {
        layer.drive[fedta_at(layer.targets, synapse)] += (uint32_t)value * (uint32_t)fedta_at(layer.weights, synapse);
    }
}

#endif
