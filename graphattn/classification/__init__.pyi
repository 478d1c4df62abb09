from .api import classify as classify
from .classifier import Classification as Classification
from .classifier import Classifier as Classifier
from .labels import read_labels as read_labels
from .reasons import Reasons as Reasons
