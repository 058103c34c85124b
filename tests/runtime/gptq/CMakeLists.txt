add_tests(gptq.c ON cpu)
