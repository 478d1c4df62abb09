@prefix ex: <http://example.org/> .

ex:ancestor(X, Y) :- parent(X, Y).
ex:ancestor(X, Z) :- parent(X, Y), ancestor(Y, Z).
ex:sibling(X, Y) :- parent(P, X), parent(P, Y), X \= Y.
ex:uncle(X, Y) :- Man(X), sibling(X, P), parent(P, Y).
ex:aunt(X, Y) :- Woman(X), sibling(X, P), parent(P, Y).
ex:cousin(X, Y) :- child(X, P), sibling(P, Q), parent(Q, Y).
ex:Founder(X) :- Person(X), \+ parent(_, X).

% A parent's spouse is usually a parent too.
0.8 :: parent(X, Y) :- spouse(X, S), parent(S, Y).

% Nobody is born before a parent.
:- parent(X, Y), born(X, A), born(Y, B), B =< A.
