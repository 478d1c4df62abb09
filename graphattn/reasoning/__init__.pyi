from .evaluation import evaluate as evaluate
from .explanation.result import Explanation as Explanation
from .predictor import LinkPredictor as LinkPredictor
from .predictor import Suggestion as Suggestion
from .questions.asking import Solution as Solution
from .rules.mined import MinedRules as MinedRules
from .rules.mined import mine as mine
from .training.stages import train as train
