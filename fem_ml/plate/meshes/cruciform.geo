// A quarter of a cruciform specimen with rounded corners, in metres, in quadrilaterals.
// Mesh it with: gmsh -2 cruciform.geo
length = 0.10; arm = 0.04; radius = 0.02; size = 0.005;

Point(1) = {0, 0, 0, size};
Point(2) = {length, 0, 0, size};
Point(3) = {length, arm, 0, size};
Point(4) = {arm + radius, arm, 0, size};
Point(5) = {arm + radius, arm + radius, 0, size};
Point(6) = {arm, arm + radius, 0, size};
Point(7) = {arm, length, 0, size};
Point(8) = {0, length, 0, size};

Line(1) = {1, 2};
Line(2) = {2, 3};
Line(3) = {3, 4};
Circle(4) = {4, 5, 6};
Line(5) = {6, 7};
Line(6) = {7, 8};
Line(7) = {8, 1};
Curve Loop(1) = {1:7};
Plane Surface(1) = {1};
Recombine Surface {1};
Mesh.RecombinationAlgorithm = 3;

Physical Curve("bottom") = {1};
Physical Curve("right") = {2};
Physical Curve("top") = {6};
Physical Curve("left") = {7};
Physical Surface("plate") = {1};
