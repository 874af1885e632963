// Graph rewrites. Each keeps the graph's meaning, and does nothing where it cannot prove its condition.
#pragma once

#include <functional>

#include "converter/ir/graph.h"

namespace pith::converter {

// Removes nodes that change nothing, and shortens chains of views and casts.
void simplify(Graph& graph);

// Computes once what is computed several times.
void merge_duplicates(Graph& graph);

// Makes the phase of a spectrum what atan2 gave in training, where the exporter's spelling of it differs. It is the one
// pass that changes a graph's meaning.
void correct_phase(Graph& graph);

// Turns spelled-out clamps, SiLU, hard swish and GELU, and a PRelu with one slope, into one Unary.
void recognize_activations(Graph& graph);

// Turns spelled-out layer and RMS normalization into Normalize, and gives that its scale and bias.
void recognize_normalization(Graph& graph);

// Turns spelled-out softmax and its logarithm into Softmax.
void recognize_softmax(Graph& graph);

// Moves transposes past the ops that work in any layout, so that they meet and cancel. This is what leaves a
// convolutional network channels-last from end to end.
void sink_transposes(Graph& graph);

// Spells out a normalization over time or in groups for a convolution's result, which then needs no transposes.
void normalize_channels_last(Graph& graph);

// Turns a 1-D transposed convolution with few outputs, as in an inverse STFT, into one ordinary convolution.
void lower_overlap_add(Graph& graph);

// Makes a 1-D convolution of a 2-D one whose kernel is as wide as its input, since the kernels work along lines.
void lower_tall_convolutions(Graph& graph);

// Turns a narrow transposed layer whose windows do not overlap into one wider product, and a shuffle of its results.
void lower_narrow_upsampling(Graph& graph);

// Lets Densify write the layout and the type that are wanted of it, and applies functions to its rows instead.
void fold_into_densify(Graph& graph);

// Turns a Scatter into a large canvas of zeros into Place, and lets that write the layout that is wanted of it.
void place_on_zeros(Graph& graph);

// Lets constant tuples of indices select whole blocks, where they list every element of those.
void shorten_tuples(Graph& graph);

// Turns the window partitions and rolls beside a Linear into one Gather of its input's rows.
void gather_rows(Graph& graph);

// Turns transposes that move only axes of size 1 into views.
void view_trivial_transposes(Graph& graph);

// Turns products with a constant matrix into Linear, and lets the others read a transposed operand in place.
void lower_matrix_products(Graph& graph);

// Reads each unknown size from the first tensor that has it, so that the arithmetic on it is done once for all layers.
void share_sizes(Graph& graph);

// Turns products around a softmax into Attention.
void recognize_attention(Graph& graph);

// Lets Attention read its operands where they are, instead of transposed or repeated for each head.
void fold_into_attention(Graph& graph);

// Makes the queries, keys and values one product, and lets Attention read its heads without a Split or a transpose.
void share_projections(Graph& graph);

// Folds a channel shuffle into the weights that read it, and a Split or Slice of channels into those that make them.
void fold_channel_moves(Graph& graph);

// Moves zero padding into the convolution after it.
void fold_padding(Graph& graph);

// Moves scales, offsets and activations up past the views and Concats that part them from the layers before.
void hoist_epilogues(Graph& graph);

// Moves per-channel scales and offsets, as of BatchNorm, into the layer before them. A positive scale also passes an
// activation that commutes with it.
void fold_affine(Graph& graph);

// Moves those that are left into the layer after them, if that has no padding.
void fold_affine_forward(Graph& graph);

// Moves residual sums and activations into the layer before them.
void fuse_epilogues(Graph& graph);

// Moves each Dequantize past the ops that only move or select elements, so that those work on bytes. A costly
// function of what it gives joins it, as a Lookup.
void sink_dequantizers(Graph& graph);

// Turns the layers whose input and weights are 8-bit into IntegerLayer, and notes why the others stay float.
void make_integer_layers(Graph& graph);

// Does the same for products of two activations, for global pools, and for max pools and resizing of 8-bit values.
void make_integer_ops(Graph& graph);

// Makes narrow layers that read the same wide input one layer and a Split, so that the input is read once.
void merge_heads(Graph& graph);

// Turns the product of a one-hot tensor with a constant matrix into a Gather of its rows.
void gather_one_hots(Graph& graph);

// Moves the neighbour searches, which need only coordinates, ahead of the layers. Each search ends a stage, so the
// layers are then all in one, and their features share the arena.
void search_first(Graph& graph);

// Moves each transposed layer that enlarges its input to just before the Concat that reads it.
void upsample_last(Graph& graph);

// Takes the biases out of layers that share large weights but differ in them, so that the runtime packs those once.
void share_weights(Graph& graph);

// Moves each Quantize into the op before it, so that no float tensor lies between. An element-wise function of one
// 8-bit tensor becomes a Lookup.
void keep_quantized(Graph& graph);

// Joins each Lookup with the one before it, and moves it into the integer layer that it reads.
void fuse_lookups(Graph& graph);

// Lets Quantize and Dequantize do the transposes to and from channels-last that lie next to them.
void transpose_at_quantizers(Graph& graph);

// Makes a convolution with a few outputs for each input channel a depthwise one, on copies of those channels.
void repeat_channels(Graph& graph);

// Turns a convolution whose groups have a few inputs and fewer outputs into depthwise ones, and sums of their results.
void lower_tiny_groups(Graph& graph);

// Removes the channels between two layers that the first leaves constant or the second ignores. Like the sparse kernel,
// it forgets that zero times infinity is NaN.
void remove_channels(Graph& graph);

// Marks the nodes that may neither use Winograd nor flush denormals, in the bodies too.
void mark_exact(Graph& graph);

// Makes a run of element-wise ops one Elementwise, and a sum of squares one Reduce, in the bodies too. It comes last,
// so that no other pass has to look inside them.
void fuse_elementwise(Graph& graph);

// Marks the layers that read a map made from a few active sites, or what other layers made of one.
void mark_backgrounds(Graph& graph);

// All of the above but the last four, in a good order.
void optimize(Graph& graph);
void optimize(Graph& graph, const std::function<void(double share)>& report_progress);

}  // namespace pith::converter
