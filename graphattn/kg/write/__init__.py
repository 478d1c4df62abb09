"""Writers: each turns ``Statements`` into pieces of text. Those of RDF get IRIs for names."""
