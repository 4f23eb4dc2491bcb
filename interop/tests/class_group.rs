//! The class group against PARI/GP, which must be installed as `gp`.

#![cfg(test)]

use std::fmt::Display;
use std::io::Write;
use std::process::{Command, Stdio};

use dashu_int::UBig;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use twinsign_core::math::class_group::{ClassGroup, FixedBase, Form, ORDER_BITS};

#[test]
fn secp256k1_agrees_with_pari() {
    check("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141", 1);
}

#[test]
fn p256_agrees_with_pari() {
    check("ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551", 2);
}

fn check(order: &str, seed: u8) {
    let q: [u8; 32] = hex::decode(order).unwrap().try_into().unwrap();
    let p = ClassGroup::find_prime(&[seed; 32], &q);
    let group = ClassGroup::new(&[seed; 32], &p, &q).unwrap();
    let rng = &mut StdRng::from_seed([seed; 32]);
    let mut script = Script::default();
    script.define("p", number(&p));
    script.define("q", number(&q));
    script.define("g", qfb(group.generator()));
    script.define("f", "Qfb(q^2, q, (1 + p*q)/4)");
    script.define("one", "qfbpow(g, 0)");
    parameters(&mut script, &group);
    products(&mut script, &group, rng);
    powers(&mut script, &group, rng);
    powers_of_f(&mut script, &group, rng);
    script.run();
}

fn parameters(script: &mut Script, group: &ClassGroup) {
    script.claim("ispseudoprime(p) && ispseudoprime(p, 20)");
    script.claim("#binary(p*q) == 1827 && p*q % 4 == 3 && kronecker(q, p) == -1");
    script.claim(format!("{} == -p*q^3 && g.disc == -p*q^3", group.discriminant()));
    script.claim(format!("sqrt(p*q) * log(p*q) / Pi < 2^{ORDER_BITS}"));
    script.claim(format!("one == {}", qfb(&group.identity())));
    script.claim("g == qfbred(g) && qfbpow(g, 2) != one && content(Vec(g)[1..3]) == 1");
    // A square is a form on which both genus characters are 1.
    script.claim("kronecker(Vec(g)[1], p) == 1 && kronecker(Vec(g)[1], q) == 1");
}

fn products(script: &mut Script, group: &ClassGroup, rng: &mut StdRng) {
    let mut forms = vec![group.identity(), group.power_of_f(&message(rng))];
    forms.extend((0..8).map(|_| group.pow(group.generator(), &random_bytes(16, rng))));
    forms.extend([group.inverse(&forms[1]), group.inverse(&forms[2])]);
    for a in &forms {
        script.define("a", qfb(a));
        script.claim(format!("qfbcomp(a, a) == {}", qfb(&group.square(a))));
        script.claim(format!("qfbpow(a, -1) == {}", qfb(&group.inverse(a))));
        for b in &forms {
            let product = group.compose(a, b);
            script.claim(format!("qfbcomp(a, {}) == {}", qfb(b), qfb(&product)));
            assert_eq!(group.decode(&group.encode(&product)), Ok(product));
        }
    }
}

fn powers(script: &mut Script, group: &ClassGroup, rng: &mut StdRng) {
    let table = FixedBase::new(group, group.generator(), 152);
    for len in [1, 16, 32, 126, 152] {
        for exponent in [vec![0; len], vec![0xfe; len], vec![0xff; len], random_bytes(len, rng)] {
            script.define("power", format!("qfbpow(g, {})", number(&exponent)));
            script.claim(format!("power == {}", qfb(&group.pow(group.generator(), &exponent))));
            script.claim(format!("power == {}", qfb(&table.pow(group, &exponent))));
        }
    }
}

fn powers_of_f(script: &mut Script, group: &ClassGroup, rng: &mut StdRng) {
    script.claim("f != one && qfbpow(f, q) == one");
    for m in (0..8).map(|_| message(rng)).chain([[0; 32]]) {
        let power = group.power_of_f(&m);
        script.claim(format!("qfbpow(f, {}) == {}", number(&m), qfb(&power)));
        assert_eq!(group.log_f(&power), Some(m));
    }
}

/// Each claim prints 1. An error in gp prints nothing, so the lines are counted too.
#[derive(Default)]
struct Script {
    text: String,
    claims: Vec<String>,
}

impl Script {
    fn define(&mut self, name: &str, value: impl Display) {
        self.text += &format!("{name} = {value};\n");
    }

    fn claim(&mut self, claim: impl Display) {
        self.text += &format!("print({claim})\n");
        self.claims.push(claim.to_string());
    }

    fn run(self) {
        let mut gp = Command::new("gp")
            .args(["-q", "-f"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot start gp: install PARI/GP (pari-gp on Debian)");
        gp.stdin.take().unwrap().write_all(self.text.as_bytes()).unwrap();
        let output = String::from_utf8(gp.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(output.lines().count(), self.claims.len(), "gp did not answer every claim");
        for (answer, claim) in output.lines().zip(&self.claims) {
            assert_eq!(answer, "1", "gp denies {claim}");
        }
    }
}

fn qfb(form: &Form) -> String {
    format!("Qfb({}, {}, {})", form.a(), form.b(), form.c())
}

fn number(big_endian: &[u8]) -> UBig {
    UBig::from_be_bytes(big_endian)
}

fn random_bytes(len: usize, rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill_bytes(&mut bytes);
    bytes
}

/// Below both curves' orders.
fn message(rng: &mut StdRng) -> [u8; 32] {
    let mut m = [0; 32];
    rng.fill_bytes(&mut m);
    m[0] &= 0x7f;
    m
}
