/* Spotweld's public C interface. */
#ifndef SPOTWELD_H
#define SPOTWELD_H

#ifdef __cplusplus
extern "C" {
#endif

#define SW_API __attribute__((visibility("default")))

/* Values are only ever appended. */
typedef enum sw_status {
    SW_OK,
    SW_INVALID_ARGUMENT, /* The graph, an input or an option is wrong. */
    SW_UNSUPPORTED,      /* Valid, but beyond what the engine can compile. */
    SW_NOT_FOUND,        /* No graph has that id. */
    SW_OUT_OF_MEMORY,
    SW_IO_ERROR,
    SW_INTERNAL,     /* A fault in Spotweld. */
    SW_UNCLASSIFIED, /* An op failed on its values, and its framework gives that no kind. */
} sw_status;

/* Owned by the caller, so that reporting a failure never allocates. */
typedef struct sw_error {
    sw_status status;
    char message[2048];
} sw_error;

/* The library's version, as "major.minor.patch". The text is static. */
SW_API const char *sw_version(void);

#ifdef __cplusplus
}
#endif

#endif
