from .biases import plot_bias as plot_bias
from .breakdown import plot_breakdown as plot_breakdown
from .concepts import plot_concepts as plot_concepts
from .gallery import plot_masks as plot_masks
from .graph import plot_graph as plot_graph
from .maps import plot_map as plot_map
from .matrix import plot_matrix as plot_matrix
from .page import save_page as save_page
