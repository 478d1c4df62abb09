from . import bias as bias
from . import classification as classification
from . import datasets as datasets
from . import kg as kg
from . import logic as logic
from . import nn as nn
from . import ops as ops
from . import reasoning as reasoning
from . import sequence as sequence
from . import symbolic as symbolic
from . import testing as testing
from . import transforms as transforms
from . import viz as viz
from .bias import DistanceBias as DistanceBias
from .bias import EdgeBias as EdgeBias
from .bias import ElevationBias as ElevationBias
from .bias import PathBias as PathBias
from .bias import RadialBias as RadialBias
from .bias import RandomWalkBias as RandomWalkBias
from .bias import RelationBias as RelationBias
from .errors import InputError as InputError
from .frames import to_frame as to_frame
from .kg import KnowledgeGraph as KnowledgeGraph
from .logic import RuleFunction as RuleFunction
from .logic import RuleLayer as RuleLayer
from .logic import Rules as Rules
from .nn import GraphBiasAttention as GraphBiasAttention
from .nn import GraphBiasTransformer as GraphBiasTransformer
from .nn import accelerate as accelerate
from .symbolic import ConceptAttention as ConceptAttention
from .symbolic import ConceptHead as ConceptHead
from .symbolic import RuleBias as RuleBias
from .symbolic import SymbolicAttention as SymbolicAttention
from .transforms import AddGraphDistance as AddGraphDistance

__version__: str
_HOME_PROCESS: int
