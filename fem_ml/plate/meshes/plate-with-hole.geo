// A quarter of a 20 x 16 cm plate with a central hole, in metres.
// Mesh it with: gmsh -2 plate-with-hole.geo
width = 0.10; height = 0.08; radius = 0.025; coarse = 0.005; fine = 0.0025;

Point(1) = {0, 0, 0, fine};
Point(2) = {radius, 0, 0, fine};
Point(3) = {width, 0, 0, coarse};
Point(4) = {width, height, 0, coarse};
Point(5) = {0, height, 0, coarse};
Point(6) = {0, radius, 0, fine};

Line(1) = {2, 3};
Line(2) = {3, 4};
Line(3) = {4, 5};
Line(4) = {5, 6};
Circle(5) = {6, 1, 2};
Curve Loop(1) = {1:5};
Plane Surface(1) = {1};

Physical Curve("bottom") = {1};
Physical Curve("right") = {2};
Physical Curve("top") = {3};
Physical Curve("left") = {4};
Physical Surface("plate") = {1};
