"""One small sample of each format. The three networks are the same network."""

RULES = """// Pets
latent pet
sensor species = {dog, cat, "red fox"}  /* a softmax head */
sensor spare
4.0 species=dog => animal
log(0.9/0.1) (species=dog v species=cat) ^ !"wild/feral" => pet
at_most_one(pet, "wild/feral").
trust animal scale=0.8 bias=-0.1 clip=5
"""

FIRST_ORDER = """person = {Anna, Bob}
age = {1, ..., 2}
*Friends(person, person)
Smokes(person)
Age(person, age!)
1.5 Friends(x, y) ^ !(x = y) => (Smokes(x) <=> Smokes(y))
-0.5 EXIST y (Friends(x, y) ^ Age(y, 2)) => Smokes(x)
Age(x, 1) => !Smokes(x).
"""

FACTS = """Friends(Anna, Bob)  // and no others
Smokes(Anna)
!Age(Bob, 1)
"""

BIF = """network example {
  property "see http://example.org; twice" ;
}
variable rain { type discrete [ 2 ] { no, yes }; }
variable film { // three states
  type discrete [ 3 ] { Asy/Patch, >=7.5, very clear };
  property position = (1, 2);
}
variable wet { type discrete[2] { no, yes }; }
probability ( rain ) { table 0.8, 0.2; }
probability ( film ) { table 0.5, 0.3, 0.2; }
probability ( wet | rain, film ) {
  (yes, very clear) 0.6, 0.4;
  (no, Asy/Patch) 0.1, 0.9;
  (yes, >=7.5) 0.5, 0.5;
  (no, very clear) 0.3, 0.7;
  (yes, Asy/Patch) 0.4, 0.6;
  (no, >=7.5) 0.2, 0.8;
}
"""

XMLBIF = """<?xml version="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> <!ATTLIST BIF VERSION CDATA #REQUIRED> ]>
<BIF VERSION="0.3"><NETWORK><NAME>example</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<VARIABLE><NAME>film</NAME><OUTCOME>Asy/Patch</OUTCOME><OUTCOME>&gt;=7.5</OUTCOME>
<OUTCOME>very clear</OUTCOME></VARIABLE>
<VARIABLE><NAME>wet</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>0.8 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>film</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>film</GIVEN>
<TABLE>0.1 0.9 0.2 0.8 0.3 0.7 <!-- rain --> 0.4 0.6 0.5 0.5 0.6 0.4</TABLE></DEFINITION>
</NETWORK></BIF>
"""

UAI = """BAYES
3
2 3 2
3
3 0 1 2
1 0
1 1

12
0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4
2 0.8 0.2
3 0.5 0.3 0.2
"""
