// Loads a format while the program runs, and shows what it does to some numbers.
//
//     load_spec specs/e2m1.yaml 0.3 2.5 100
#include <stdio.h>
#include <stdlib.h>

#include <fpgen/spec.h>

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: load_spec FORMAT NUMBER...\n", stderr);
        return 2;
    }
    const fpg_format *format = NULL;
    fpg_status status = fpg_format_load(argv[1], &format);
    for (int i = 2; i < argc && status == FPG_OK; i++) {
        double number = strtod(argv[i], NULL);
        uint32_t word = 0;
        const fpg_tensor wide = fpg_matrix(FPG_CPU, &number, fpg_f64(), 1, 1);
        const fpg_tensor narrow = fpg_matrix(FPG_CPU, &word, format, 1, 1);
        status = fpg_cast(&wide, &narrow, NULL);
        status = status == FPG_OK ? fpg_cast(&narrow, &wide, NULL) : status;
        if (status == FPG_OK) {
            printf("%s -> 0x%02X -> %.9g\n", argv[i], (unsigned)word, number);
        }
    }
    if (status != FPG_OK) {
        fprintf(stderr, "%s\n", fpg_last_error());
    }
    return status != FPG_OK;
}
