#include "runtime/interrupt.h"

#include "base/trace.h"

#include <signal.h>
#include <stdatomic.h>

/* Nanoseconds. A step of TensorFlow's that ends by itself in this time leaves no variable behind
 * the others. */
enum { PATIENCE = 500000000 };

typedef enum { NO_CALL, HEEDED, UNHEEDED } caller;

static _Thread_local caller own;
static _Atomic uint64_t heeded_call; /* Odd if it is handed on. */
static atomic_int unheeded_calls;
static _Atomic int64_t pressed_at; /* 0 until then. */
static void (*_Atomic next_handler)(int);
static struct sigaction replaced;

static void note_press(int number)
{
    int64_t never = 0;

    atomic_compare_exchange_strong(&pressed_at, &never, trace_now());
    next_handler(number);
}

static bool put_handler(void)
{
    struct sigaction action;

    if (sigaction(SIGINT, NULL, &action) != 0 || (action.sa_flags & SA_SIGINFO) ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return false;
    if (action.sa_handler == note_press) /* Another thread forked during a call. */
        return true;
    replaced = action;
    next_handler = action.sa_handler;
    action.sa_handler = note_press;
    return sigaction(SIGINT, &action, NULL) == 0;
}

static void remove_handler(void)
{
    struct sigaction action;

    /* A callback of the call may have set another. */
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == note_press)
        sigaction(SIGINT, &replaced, NULL);
}

void sw_internal_enter_call(bool is_heeded, bool is_handed_on)
{
    static uint64_t calls;

    sw_internal_leave_call();
    if (is_heeded)
        pressed_at = 0;
    if (is_heeded && put_handler()) {
        own = HEEDED;
        heeded_call = 2 * ++calls + is_handed_on;
    } else {
        own = UNHEEDED;
        unheeded_calls++;
    }
}

bool sw_internal_leave_call(void)
{
    bool was_pressed = own == HEEDED && pressed_at;

    if (own == HEEDED) {
        heeded_call = 0;
        remove_handler();
    }
    if (own == UNHEEDED)
        unheeded_calls--;
    own = NO_CALL;
    return was_pressed;
}

uint64_t runtime_find_call(void)
{
    uint64_t call = heeded_call;

    return own == HEEDED || (call % 2 && !unheeded_calls) ? call : 0;
}

void runtime_raise_if_interrupted(uint64_t call)
{
    int64_t time = pressed_at;

    if (time && call && call == heeded_call && (call % 2 == 0 || trace_now() - time > PATIENCE))
        error_raise(SW_CANCELLED, "a loop was interrupted");
}
