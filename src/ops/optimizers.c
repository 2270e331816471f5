/* The dense updates of TensorFlow's optimizers, with its order of operations. */
#include "ops/lower.h"

#include <string.h>

typedef struct {
    const char *name;
    const char *operands; /* Their names. The variables come first. */
    const char *ranks;    /* For each operand: T has the shape of the first, and s is a scalar. */
    const char *step;     /* Assigns to the variables. */
    const char *flag, *flagged_step; /* An attribute that selects another step when it is set, */
    bool flag_default;               /* and its value when it is absent. */
    const char *valid;               /* What the scalars must satisfy. */
} rule;

#define ADAM_MOMENTS                                                                               \
    "alpha = lr * sqrt(1 - power2) / (1 - power1);"                                                \
    "m = m + (grad - m) * (1 - beta1); v = v + (grad * grad - v) * (1 - beta2);"

/* Moves `near` towards zero by `rate * l1`, and shrinks it by l2. */
#define PROXIMAL_STEP                                                                              \
    "near = var - grad * rate;"                                                                    \
    "var = (l1 > 0 ? sign(near) * max(abs(near) - rate * l1, 0) : near) / (1 + l2 * rate)"

#define FTRL_ROOTS                                                                                 \
    "old = power == -0.5 ? sqrt(accum) : pow(accum, -power); accum = accum + grad * grad;"         \
    "new = power == -0.5 ? sqrt(accum) : pow(accum, -power);"
#define FTRL_STEP                                                                                  \
    "linear = linear + (grad - (new - old) / lr * var);"                                           \
    "var = abs(linear) > l1 ? (l1 * sign(linear) - linear) / (new / lr + 2 * l2) : 0"
#define FTRL_SCALED_STEP                                                                           \
    "linear = linear + (grad * lr - (new - old) * var); l1 = l1 * lr;"                             \
    "var = abs(linear) > l1 ? (l1 * sign(linear) - linear) / (new + 2 * l2 * lr) : 0"
#define FTRL_SHRINKAGE "grad = grad + 2 * shrinkage * var;"

#define SIGN_MOMENT "m = m * beta + grad * (1 - beta); agree = sign(grad) * sign(m);"

static const rule rules[] = {
    {"descent", "var lr grad", "TsT", "var = var - grad * lr"},
    {"momentum", "var accum lr grad momentum", "TTsTs",
     "accum = accum * momentum + grad; var = var - accum * lr", "use_nesterov",
     "accum = accum * momentum + grad; var = var - (grad * lr + accum * momentum * lr)"},
    {"keras_momentum", "var accum lr grad momentum", "TTsTs",
     "accum = accum * momentum - grad * lr; var = var + accum", "use_nesterov",
     "accum = accum * momentum - grad * lr; var = var + (accum * momentum - grad * lr)"},
    {"adam", "var m v power1 power2 lr beta1 beta2 epsilon grad", "TTTssssssT",
     ADAM_MOMENTS "var = var - m * alpha / (sqrt(v) + epsilon)", "use_nesterov",
     ADAM_MOMENTS "var = var - (grad * (1 - beta1) + beta1 * m) * alpha / (sqrt(v) + epsilon)"},
    {"amsgrad", "var m v peak power1 power2 lr beta1 beta2 epsilon grad", "TTTTssssssT",
     ADAM_MOMENTS "peak = peak < v ? v : peak; var = var - m * alpha / (sqrt(peak) + epsilon)"},
    {"adamax", "var m v power1 lr beta1 beta2 epsilon grad", "TTTsssssT",
     "m = m + (grad - m) * (1 - beta1); v = beta2 * v; v = v < abs(grad) ? abs(grad) : v;"
     "var = var - lr / (1 - power1) * (m / (v + epsilon))"},
    {"adadelta", "var accum steps lr rho epsilon grad", "TTTsssT",
     "accum = accum * rho + grad * grad * (1 - rho);"
     "step = sqrt(steps + epsilon) * rsqrt(accum + epsilon) * grad;"
     "var = var - step * lr; steps = steps * rho + step * step * (1 - rho)"},
    {"adagrad", "var accum lr grad", "TTsT", "var = var - grad * lr * rsqrt(accum)", "update_slots",
     "accum = accum + grad * grad; var = var - grad * lr * rsqrt(accum)", true},
    {"adagrad_epsilon", "var accum lr epsilon grad", "TTssT",
     "var = var - grad * lr / (sqrt(accum) + epsilon)", "update_slots",
     "accum = accum + grad * grad; var = var - grad * lr / (sqrt(accum) + epsilon)", true},
    {"adagrad_dual", "var sum squares grad lr l1 l2 steps", "TTTTssss",
     "sum = sum + grad; squares = squares + grad * grad; t = cast(steps);"
     "pull = l1 > 0 ? sign(sum) * max(abs(sum) - t * l1, 0) : sum;"
     "var = -lr * pull / (l2 * (t * lr) + sqrt(squares))"},
    {"rms_prop", "var ms mom lr rho momentum epsilon grad", "TTTssssT",
     "ms = ms + (grad * grad - ms) * (1 - rho);"
     "mom = mom * momentum + grad * lr / sqrt(ms + epsilon); var = var - mom"},
    {"centered_rms_prop", "var mg ms mom lr rho momentum epsilon grad", "TTTTssssT",
     "ms = ms + (grad * grad - ms) * (1 - rho); mg = mg + (grad - mg) * (1 - rho);"
     "mom = mom * momentum + grad * lr / sqrt(ms - mg * mg + epsilon); var = var - mom"},
    {"ftrl", "var accum linear grad lr l1 l2 power", "TTTTssss", FTRL_ROOTS FTRL_STEP,
     "multiply_linear_by_lr", FTRL_ROOTS FTRL_SCALED_STEP},
    {"ftrl_shrinkage", "var accum linear grad lr l1 l2 shrinkage power", "TTTTsssss",
     FTRL_ROOTS FTRL_SHRINKAGE FTRL_STEP, "multiply_linear_by_lr",
     FTRL_ROOTS FTRL_SHRINKAGE FTRL_SCALED_STEP},
    {"proximal_descent", "var rate l1 l2 grad", "TsssT", PROXIMAL_STEP},
    {"proximal_adagrad", "var accum lr l1 l2 grad", "TTsssT",
     "accum = accum + grad * grad; rate = lr * rsqrt(accum);" PROXIMAL_STEP,
     .valid = "lr > 0 & l1 >= 0 & l2 >= 0"},
    {"add_sign", "var m lr alpha decay beta grad", "TTssssT",
     SIGN_MOMENT "var = var - lr * (alpha + decay * agree) * grad"},
    {"power_sign", "var m lr logbase decay beta grad", "TTssssT",
     SIGN_MOMENT "var = var - lr * exp(logbase * decay * agree) * grad"},
};

static const rule *find_rule(ir_graph *g, const ir_node *n)
{
    const char *name = ir_need_attr(n, "rule", IR_ATTR_STRING)->string;
    for (int i = 0; i < BASE_COUNT(rules); i++)
        if (strcmp(rules[i].name, name) == 0 && (int)strlen(rules[i].ranks) == n->input_count)
            return &rules[i];
    ir_reject(g, n, "no rule '%s' takes %d inputs", name, n->input_count);
}

const ir_node *ops_lower_update(ir_graph *g, const ir_node *n)
{
    const rule *r = find_rule(g, n);
    for (int i = 1; i < n->input_count; i++) {
        if (r->ranks[i] == 'T')
            ops_need_same_shape(g, n, n->in[0], n->in[i]);
        else
            ops_need_rank(g, n, n->in[i], 0, "each hyperparameter");
    }
    mem_arena *arena = g->context->scratch;
    if (r->valid) {
        const ir_node *ok =
            ops_formula(g, mem_format(arena, "%s: %s", r->operands, r->valid), n->in);
        ops_check(g, ok, mem_format(arena, "the hyperparameters must satisfy %s", r->valid), 0,
                  NULL, 0);
    }
    bool flag = r->flag && ir_int(n, r->flag, r->flag_default);
    const char *formula =
        mem_format(arena, "%s: %s", r->operands, flag ? r->flagged_step : r->step);
    return ops_formula_operand(g, formula, n->in, (int)ir_int(n, "result", 0));
}
