/* The ops that are imported as loops. Each is one row, whose attribute `result` names a part: what
 * comes before the loop, from the op's own inputs; or a part of one step. */
#ifndef OPS_ONNX_RECURRENT_H
#define OPS_ONNX_RECURRENT_H

/* RNN, GRU and LSTM, told apart by `gates`, for one `direction` of `directions`. In a step X is a
 * row of RECUR_PROJECTED, H and C are the states, and W is left out. */
enum {
    RECUR_X,
    RECUR_W,
    RECUR_R,
    RECUR_B,
    RECUR_LENGTHS,
    RECUR_H,
    RECUR_C,
    RECUR_P,
    RECUR_TIME, /* Only in a step, and with lengths. */
    RECUR_OPERANDS
};
enum { RECUR_PROJECTED, RECUR_FIRST_H, RECUR_FIRST_C, RECUR_NEXT_H, RECUR_NEXT_C, RECUR_OUTPUT };

/* The attribute `activations` has three numbers for each: its place here, alpha and beta. */
typedef struct {
    const char *name, *formula;
    int parameters;
    float alpha, beta;
} ops_activation;

extern const ops_activation ops_activations[]; /* The last has no name. */

/* LinearAttention. In a step the operands lack their axis of time. */
enum {
    LINEAR_QUERY,
    LINEAR_KEY,
    LINEAR_VALUE,
    LINEAR_STATE,
    LINEAR_DECAY,
    LINEAR_BETA,
    LINEAR_OPERANDS
};
enum { LINEAR_FIRST_STATE, LINEAR_OUTPUT_SHAPE, LINEAR_NEXT_STATE, LINEAR_OUTPUT };

/* NonMaxSuppression. The state says which boxes are left, for each image and class. A step's picks
 * are [batch, classes, 3], as the op's rows are, with the box -1 where none is left. */
enum {
    SUPPRESS_BOXES,
    SUPPRESS_SCORES,
    SUPPRESS_MOST,
    SUPPRESS_OVERLAP,
    SUPPRESS_LEAST_SCORE,
    SUPPRESS_LEFT,
    SUPPRESS_OPERANDS
};
enum {
    SUPPRESS_STEPS,
    SUPPRESS_PICKS_SHAPE,
    SUPPRESS_FIRST_LEFT,
    SUPPRESS_PICKS,
    SUPPRESS_NEXT_LEFT,
    SUPPRESS_GOES_ON
};

#endif
