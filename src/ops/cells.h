/* What the lowerings of recurrent cells share. n is the composite, as in lower.h. */
#ifndef OPS_CELLS_H
#define OPS_CELLS_H

#include "ops/lower.h"

enum { OPS_LSTM_GATES = 4 };

/* The inputs of lstm_block, and then the further ones of its gradient. */
enum {
    LSTM_X,
    LSTM_CS_PREV,
    LSTM_H_PREV,
    LSTM_W,
    LSTM_WCI,
    LSTM_WCF,
    LSTM_WCO,
    LSTM_B,
    LSTM_I,
    LSTM_CS,
    LSTM_F,
    LSTM_O,
    LSTM_CI,
    LSTM_CO,
    LSTM_CS_GRAD,
    LSTM_H_GRAD,
    LSTM_GRAD_INPUTS,
    LSTM_INPUTS = LSTM_I,
    LSTM_RESULTS = 7, /* Those from LSTM_I to LSTM_CO, and h. */
};

/* The results of lstm_sequence: two counts, w's rows for x, and the states before each step. */
enum { LSTM_STEPS, LSTM_LENGTH, LSTM_INPUT_WEIGHTS, LSTM_EACH_CS_PREV, LSTM_EACH_H_PREV };

/* A size that is NULL may be any. */
void ops_need_matrix(ir_graph *g, const ir_node *n, const ir_node *x, const sym *rows,
                     const sym *columns, const char *what);
void ops_need_vector(ir_graph *g, const ir_node *n, const ir_node *x, const sym *length,
                     const char *what);

/* The attribute `result`, which must be below count. */
int ops_result_of(ir_graph *g, const ir_node *n, int count);

/* x in the type in which a cell computes. */
const ir_node *ops_widened(ir_graph *g, const ir_node *x);

/* a times the transpose of `rows` rows of w. */
const ir_node *ops_times_rows(ir_graph *g, const ir_node *a, const ir_node *w, const sym *first,
                              const sym *rows);

/* Part i of the columns, where each part has that width. */
const ir_node *ops_gate(ir_graph *g, const ir_node *sums, const sym *width, int i);

#endif
