// RUN: sfumato-opt %s -p 'set-target{target="910b4" cores=2}' | filecheck %s
// RUN: sfumato-opt %s -p set-target | filecheck %s --check-prefix=DEFAULT
// RUN: PRINT_ERRORS -p 'set-target{target="910b4" cores=21}' | filecheck %s --check-prefix=REFUSED

// CHECK: builtin.module attributes {model.target = "910b4", model.cores = 2 : i64}
// DEFAULT: builtin.module attributes {model.target = "910b2"}
// REFUSED: cores must be from 1 to 20 on 910b4, not 21
builtin.module {
}
