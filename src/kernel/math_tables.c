/* Made by tools/math_tables.py; do not edit. */
#include "kernel/math_tables.h"

const kernel_math_tables kernel_tables_f32 = {
    .fraction_bits = 23,
    .bias = 127,
    .ln2 = {0x1.62e43p-1, -0x1.05c61p-29},
    .half_pi = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
    .short_ln2 = 0x1.62e4p-1,
    .erf_end = 0x1.f6p+1,

    /* Relative error 3.8e-08. */
    .exp = {7,
            {0x1p+0, 0x1.fffffcp-1, 0x1.00004cp-1, 0x1.55581ep-3, 0x1.54f3a8p-5, 0x1.10995p-7,
             0x1.ab9bf4p-10}},

    /* Relative error 5.2e-09. */
    .expm1 = {7,
              {0x1p+0, 0x1.fffffep-2, 0x1.55557ap-3, 0x1.555782p-5, 0x1.10dfacp-7, 0x1.6b189p-10,
               0x1.e38deap-13}},

    /* Relative error 1.4e-08. */
    .tanh = {6,
             {0x1p+0, 0x1.fffffep-2, 0x1.5554bp-3, 0x1.555718p-5, 0x1.1227b8p-7, 0x1.6b7182p-10}},

    /* Relative error 3.0e-08. */
    .log = {9,
            {0x1p+0, -0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004bp-2, 0x1.98d2b2p-3, -0x1.535a0cp-3,
             0x1.3182cep-3, -0x1.251696p-3, 0x1.65fc36p-4}},

    /* Relative error 4.6e-09. */
    .sin = {4, {0x1p+0, -0x1.555544p-3, 0x1.1106bp-7, -0x1.99106cp-13}},

    /* Relative error 1.6e-10. */
    .cos = {5, {0x1p+0, -0x1p-1, 0x1.555548p-5, -0x1.6c0b08p-10, 0x1.999a6cp-16}},

    /* Relative error 4.9e-09. */
    .asin = {6,
             {0x1p+0, 0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b72p-5, 0x1.8c415ap-6, 0x1.5959aap-5}},

    /* Relative error 1.7e-08. */
    .atan = {9,
             {0x1p+0, -0x1.5554dcp-2, 0x1.9978eep-3, -0x1.230abp-3, 0x1.b4dfdcp-4, -0x1.3553f6p-4,
              0x1.61f768p-5, -0x1.0c243p-6, 0x1.7ec274p-9}},

    /* Relative error 9.3e-08. */
    .gauss = {6,
              {0x1p+0, -0x1.00001ep+0, 0x1.fffe4ep-2, -0x1.555abp-3, 0x1.573bdp-5, -0x1.0fc302p-7}},

    /* Relative error 8.0e-08. */
    .erf = {{8,
             {0x1.20dd74p+0, -0x1.1725f4p-2, 0x1.5b5a62p-3, 0x1.79e7f2p-5, 0x1.93539cp-7,
              0x1.df741cp-8, -0x1.2360a8p-12, 0x1.ab3eb6p-10}},
            {6,
             {0x1p+0, -0x1.5eb6d2p+0, 0x1.83452ap-1, -0x1.ae8912p-3, 0x1.e1818ep-6,
              -0x1.b10db4p-10}}},

    /* Relative error 1.0e-07. */
    .erfc = {{5, {0x1p+0, 0x1.db4f72p-1, 0x1.a0f9a6p-2, 0x1.2ffc82p-4, 0x1.04dfc4p-17}},
             {5, {0x1p+0, 0x1.074274p+1, 0x1.ba5f8cp+0, 0x1.70427p-1, 0x1.0ddf62p-3}}},
};

const kernel_math_tables kernel_tables_f64 = {
    .fraction_bits = 52,
    .bias = 1023,
    .ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
    .half_pi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    .short_ln2 = 0x1.62e42fefa38p-1,
    .erf_end = 0x1.7ap+2,

    /* Relative error 1.3e-17. */
    .exp = {13,
            {0x1p+0, 0x1.0000000000001p+0, 0x1.000000000000dp-1, 0x1.5555555555234p-3,
             0x1.555555555232p-5, 0x1.111111117a9a4p-7, 0x1.6c16c172969b7p-10,
             0x1.a01a0003bc83bp-13, 0x1.a019fcb5c2941p-16, 0x1.71e127b66ed35p-19,
             0x1.27d314dd3f774p-22, 0x1.aac081e8b55eep-26, 0x1.525c76e1b811p-29}},

    /* Relative error 8.6e-19. */
    .expm1 = {13,
              {0x1p+0, 0x1p-1, 0x1.555555555555ap-3, 0x1.555555555550fp-5, 0x1.111111110fcf1p-7,
               0x1.6c16c16c398f3p-10, 0x1.a01a01a645f97p-13, 0x1.a01a00de87177p-16,
               0x1.71de314e5ba6ep-19, 0x1.27e6b266859cap-22, 0x1.ae59bccb7a87p-26,
               0x1.1c6755adb787p-29, 0x1.9ed61fecfc92p-33}},

    /* Relative error 3.0e-19. */
    .tanh = {12,
             {0x1p+0, 0x1p-1, 0x1.5555555555559p-3, 0x1.555555555554dp-5, 0x1.111111110f64ap-7,
              0x1.6c16c16c1ab07p-10, 0x1.a01a01b00aeecp-13, 0x1.a01a018e0e17dp-16,
              0x1.71ddf7f6454p-19, 0x1.27e51330d17f4p-22, 0x1.af5f61b3b97fdp-26,
              0x1.1f1a5c389f9a9p-29}},

    /* Relative error 1.8e-18. */
    .log = {22,
            {0x1p+0,
             -0x1p-1,
             0x1.5555555555572p-2,
             -0x1.ffffffffffebfp-3,
             0x1.9999999993f16p-3,
             -0x1.5555555566d67p-3,
             0x1.24924927b49bcp-3,
             -0x1.fffffff6fff2bp-4,
             0x1.c71c700e4bc18p-4,
             -0x1.999999f2e9513p-4,
             0x1.745d5be56d8f4p-4,
             -0x1.55558aefdbd57p-4,
             0x1.3b0d53593c1acp-4,
             -0x1.2487e749f7d43p-4,
             0x1.116a4e46f3937p-4,
             -0x1.00ddd6aa3bac9p-4,
             0x1.dcb153d8f8442p-5,
             -0x1.b3cb14cc2e9aap-5,
             0x1.ba98e969a9876p-5,
             -0x1.01754720e83ccp-4,
             0x1.d6306170d305bp-5,
             -0x1.92731cfe2e8d2p-6}},

    /* Relative error 4.8e-18. */
    .sin = {7,
            {0x1p+0, -0x1.5555555555545p-3, 0x1.111111110f28p-7, -0x1.a01a019b51c8cp-13,
             0x1.71de34d0d889bp-19, -0x1.ae5de3340d21bp-26, 0x1.5d6ceeb28603ap-33}},

    /* Relative error 8.6e-20. */
    .cos = {8,
            {0x1p+0, -0x1p-1, 0x1.5555555555547p-5, -0x1.6c16c16c147ecp-10, 0x1.a01a019bcb847p-16,
             -0x1.27e4f7687eadp-22, 0x1.1ee980cd45f8cp-29, -0x1.8f7846b5cb938p-37}},

    /* Relative error 1.5e-17. */
    .asin = {13,
             {0x1p+0, 0x1.555555555539p-3, 0x1.333333336e7ffp-4, 0x1.6db6db427b47fp-5,
              0x1.f1c72c389c3e8p-6, 0x1.6e89f449cd00bp-6, 0x1.1c6be10d38747p-6,
              0x1.c6fdcdcb1d4cdp-7, 0x1.8ec2ac1aba60ep-7, 0x1.abd217b7edb74p-8,
              0x1.3ff2cc8ecc21bp-6, -0x1.09d0403bdc34bp-6, 0x1.056c6fba35b33p-5}},

    /* Relative error 4.7e-18. */
    .atan = {21,
             {0x1p+0,
              -0x1.5555555555525p-2,
              0x1.99999999954c4p-3,
              -0x1.249249237ca11p-3,
              0x1.c71c717f483b5p-4,
              -0x1.745d11a644f5ap-4,
              0x1.3b1366446f6f8p-4,
              -0x1.110e4ea789ed6p-4,
              0x1.e1bb8aeaa250bp-5,
              -0x1.ae5e002e812b2p-5,
              0x1.82d96879156a1p-5,
              -0x1.59a06c6759079p-5,
              0x1.2c2767032256cp-5,
              -0x1.e9e4d8e2ddb57p-6,
              0x1.6823a51326fd3p-6,
              -0x1.c761ed262e699p-7,
              0x1.d77a07bc7aba9p-8,
              -0x1.79fa482808768p-9,
              0x1.b3a36f102bfacp-11,
              -0x1.3eec3a84cf93ap-13,
              0x1.bb7943fd5e19ep-17}},

    /* Relative error 6.0e-18. */
    .gauss = {12,
              {0x1p+0, -0x1.0000000000165p+0, 0x1.00000000002d6p-1, -0x1.5555555555b79p-3,
               0x1.5555555550783p-5, -0x1.11111111028dep-7, 0x1.6c16c185a724dp-10,
               -0x1.a01a01cf18667p-13, 0x1.a019969c778a6p-16, -0x1.71dde26bc3cbp-19,
               0x1.28b040e7ae548p-22, -0x1.af52983802085p-26}},

    /* Relative error 9.8e-17. */
    .erf = {{25, {0x1.20dd750429b6dp+0,   -0x1.08117973cc372p-1,  0x1.396c1c0d2ad52p-2,
                  -0x1.57613bedc2c85p-8,  0x1.3303d3d1a821fp-6,   0x1.f630147f6511bp-9,
                  0x1.12d424dbad11cp-8,   0x1.2bd6a511c81c1p-12,  0x1.c439bd8096af7p-13,
                  0x1.cb384e801af7ep-13,  -0x1.2c59da42c3904p-15, 0x1.5d22f44736fe8p-15,
                  -0x1.3fbab59554fc9p-15, 0x1.af80cfc6411dp-15,   -0x1.9c0d3dc59ebd6p-15,
                  0x1.374c0bf9326aep-15,  -0x1.738e89dd3ee6ep-16, 0x1.63ce76c4b5ab5p-17,
                  -0x1.0fb40ae3db309p-18, 0x1.477b3e04d8d6dp-20,  -0x1.30d0b848c0deap-22,
                  0x1.a7c43cc9925efp-25,  -0x1.9f0cebaa3e5e7p-28, 0x1.00a59adc01791p-31,
                  -0x1.2ea26ec175234p-36}},
            {10,
             {0x1p+0, -0x1.95e0949c6c815p+0, 0x1.1eceebb44ec87p+0, -0x1.da31862013488p-2,
              0x1.f95839c18d345p-4, -0x1.67f3a7d5b6449p-6, 0x1.56b39e5ccf0a9p-9,
              -0x1.a4809154fc45ap-13, 0x1.2dab5cc1723a6p-17, -0x1.81966a6a89c8ep-23}}},

    /* Relative error 1.8e-17. */
    .erfc = {{11,
              {0x1p+0, 0x1.1006063a3a4bbp+1, 0x1.1efa4b6b124e4p+1, 0x1.80ba44545af71p+0,
               0x1.6527af19c06c4p-1, 0x1.d9be9a6842b0ap-3, 0x1.c0507734278a4p-5,
               0x1.2439d332ea929p-7, 0x1.dd597c9111321p-11, 0x1.712d714f4bf5dp-15,
               -0x1.7d4a14b780cdp-23}},
             {12,
              {0x1p+0, 0x1.a074c0bc4f26dp+1, 0x1.3a72f3b2b7da3p+2, 0x1.22ea70ae0bf9ap+2,
               0x1.6e3291f4892d9p+1, 0x1.48bac2f1e0387p+0, 0x1.abe5f8e9387f3p-2,
               0x1.909d25f46277fp-4, 0x1.039e11a6524bap-6, 0x1.a6ffb01f0ffb9p-10,
               0x1.472cd0139e739p-14, -0x1.51e8ae9ffb41fp-22}}},
};

/* Relative error 1.6e-11. */
const kernel_polynomial kernel_pow_log2 = {
    13,
    {0x1.71547652a1edp+0, -0x1.715476565e96bp-1, 0x1.ec709ebb78d33p-2, -0x1.715470958fe45p-2,
     0x1.277652049d3f7p-2, -0x1.ec72b680490e9p-3, 0x1.a63f42da1b549p-3, -0x1.71415ac72fa37p-3,
     0x1.45291ecc075ebp-3, -0x1.2530298366fbap-3, 0x1.28728c2ee80ep-3, -0x1.24851b61ab5b5p-3,
     0x1.3cde50946c5d1p-4}};

/* Relative error 2.0e-09. */
const kernel_polynomial kernel_pow_exp2 = {7,
                                           {0x1p+0, 0x1.62e430af45bc8p-1, 0x1.ebfbdc3c1b234p-3,
                                            0x1.c6aee872473fap-5, 0x1.3b2d4cdba2bd5p-7,
                                            0x1.5f3e5dcc86d68p-10, 0x1.41fbdb097ea93p-13}};
