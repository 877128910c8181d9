//! The symbols here are from the output of nvcc 12.4 and 13.0, with and without relocatable device code.

use super::{distinct, find, parameters, spelled};

const TEMPLATE: &str = "_ZN2ns6kernelILj8ELb1EEEvPy";
const OTHER_INSTANCE: &str = "_ZN2ns6kernelILj16ELb0EEEvPy";
const TILE: &str = "_ZZN2ns6kernelILj8ELb1EEEvPyE4tile";

#[test]
fn symbols_are_spelled_as_in_the_source() {
    for (symbol, name) in [
        ("plain", "plain"),
        ("i", "i"),
        ("_Znonsense", "_Znonsense"),
        ("_Z4nonev", "none"),
        (TEMPLATE, "ns::kernel<8, true>"),
        ("_ZN2ns2enILNS_1EE1ELin3ELc97ELm5EmEEvPT3_PKS2_", "ns::en<1, -3, 97, 5, unsigned long>"),
        ("_Z2apI1VIS0_IiEEEvT_Py", "ap<V<V<int>>>"),
        ("_ZNK1VclEi", "V::operator()"),
        ("_ZNK1VltES_", "V::operator<"),
        ("_ZN2ns2rcE", "ns::rc"),
        (TILE, "tile"),
        ("_ZZN2ns6kernelILj8ELb1EEEvPyE4tile_0", "tile"),
        ("_ZZ1cE4tile", "tile"),
        ("_Z1kPy_param_0", "k_param_0"),
        ("plain_param_1", "plain_param_1"),
        ("_ZN35_GLOBAL__N__eb302d59_4_n_cu__Z2ovPi4anonEPy", "anon"),
        ("_ZN33_INTERNAL_eb302d59_4_n_cu__Z2ovPi2sfEy", "sf"),
        ("_ZZN33_INTERNAL_eb302d59_4_n_cu__Z2ovPi2sfEyE3cnt", "cnt"),
        ("_ZN33_INTERNAL_eb302d59_4_n_cu__Z2ovPi35_GLOBAL__N__eb302d59_4_n_cu__Z2ovPi5anonvE", "anonv"),
        ("__nv_static_24__eb302d59_4_n_cu__Z2ovPi_sv", "sv"),
        ("__nv_static_24__eb302d59_4_n_cu__Z2ovPi__Z2stPy", "st"),
    ] {
        assert_eq!(spelled(symbol), name, "{symbol}");
    }
    assert_eq!(parameters("_Z2ov1Vf").as_deref(), Some("(V, float)"));
    assert_eq!(parameters("plain"), None);
}

#[test]
fn a_name_is_found_however_it_is_typed() {
    let symbols = [TEMPLATE, OTHER_INSTANCE, "_Z2ovPi", "_Z2ovPKjf", "_Z4nonev", "_ZN2ns4noneEv", "_ZN1a1b4deepEv"];
    for (typed, symbol) in [
        (TEMPLATE, TEMPLATE),
        ("ns::kernel<8, true>", TEMPLATE),
        (" kernel < 8,true > ", TEMPLATE),
        ("void ns::kernel<(unsigned int)8, (bool)1>(unsigned long long *)", TEMPLATE),
        ("::ns :: kernel<16u, false>", OTHER_INSTANCE),
        ("ov(int *)", "_Z2ovPi"),
        ("ov(const unsigned* __restrict__, float)", "_Z2ovPKjf"),
        ("none", "_Z4nonev"),
        ("ns::none(void)", "_ZN2ns4noneEv"),
        ("deep", "_ZN1a1b4deepEv"),
        ("b::deep", "_ZN1a1b4deepEv"),
    ] {
        assert_eq!(find(&symbols, typed, "kernel"), Ok(symbol), "{typed}");
    }
    let error = |typed| find(&symbols, typed, "kernel").unwrap_err();
    let instances = "`ns::kernel<8, true>`, `ns::kernel<16, false>`";
    assert_eq!(error("kernel"), format!("the kernel `kernel` is ambiguous; choose one of {instances}"));
    assert!(error("ov").ends_with("`ov(int*)`, `ov(unsigned int const*, float)`"));
    for typed in ["kernel<9, true>", "a::deep", "", "::", "<<", ")(", "operator", "operator(", "é<é", "eep"] {
        assert!(error(typed).starts_with(&format!("there is no kernel `{typed}`; choose one of {instances}")));
    }
}

#[test]
fn every_listed_name_finds_its_symbol() {
    let second_tile = "_ZZN2ns6kernelILj8ELb1EEEvPyE4tile_0";
    let symbols = ["_Z1fPi", "_Z1fPKi", TILE, second_tile, "_ZZ1cE4tile", "_ZZ1fPiE4tile", "_ZNK1VclEi", TEMPLATE];
    let names = distinct(&symbols);
    assert_eq!(names[..6], ["f(int*)", "f(int const*)", TILE, second_tile, "c::tile", "f::tile"]);
    for (name, symbol) in names.iter().zip(symbols) {
        assert_eq!(find(&symbols, name, "name"), Ok(symbol));
    }
}

#[test]
fn a_template_argument_may_be_hexadecimal_or_left_to_its_default() {
    let symbols = ["_Z1kILy18446744069414584321ELb0EEvv", "_Z1kILy8ELb0EEvv"];
    assert_eq!(find(&symbols, "k<0xFFFFFFFF00000001ull, false>", "kernel"), Ok(symbols[0]));
    assert_eq!(find(&symbols, "k<8>", "kernel"), Ok(symbols[1]));
    assert!(find(&symbols, "k<1>", "kernel").is_err());
}
