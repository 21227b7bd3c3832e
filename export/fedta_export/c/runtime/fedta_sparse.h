/* Synapses of which only those with a weight are stored, sorted by their source. */
#ifndef FEDTA_SPARSE_H
#define FEDTA_SPARSE_H

#include "fedta_table.h"

typedef struct {
    fedta_table starts; /* each source's first synapse, and then the number of all */
    fedta_table targets;
    fedta_table weights;
    unsigned shift; /* from a stored weight to a neuron's state */
    uint32_t *sums; /* of each neuron. They wrap at 32 bits */
} fedta_sparse;

FEDTA_INLINE void fedta_sparse_add(fedta_sparse layer, size_t source, int32_t value)
{
    size_t end = (size_t)fedta_at(layer.starts, source + 1);
    uint32_t scaled = (uint32_t)value << layer.shift;
    for (size_t synapse = (size_t)fedta_at(layer.starts, source); synapse != end; synapse++) {
        layer.sums[fedta_at(layer.targets, synapse)] += scaled * (uint32_t)fedta_at(layer.weights, synapse);
    }
}

#endif
